// One stream: its figures, and what goes on each of its charts.

import { changed, current, go } from "./address.js";
import { Chart } from "./chart.js";
import { byId, element, fillRows, rowOf, setText, tableRow } from "./dom.js";
import { showVerdict } from "./verdict.js";

const isoSecond = (seconds) => new Date(seconds * 1000).toISOString().replace(".000", "");

function pickSpan(start, end) {
  go(changed({ last: "", start: isoSecond(Math.floor(start)), end: isoSecond(Math.ceil(end)) }));
}

const fitChart = new Chart(byId("fit-chart"), pickSpan);
const residualChart = new Chart(byId("residual-chart"), pickSpan);
const slopeChart = new Chart(byId("slope-chart"), pickSpan);

function markLayers({ means, samples }, height) {
  return [
    { kind: "means", x: means.x, y: means[height] },
    { kind: samples.x.length < 100 ? "fewSamples" : "samples", x: samples.x, y: samples[height] },
  ];
}

function projectionLayers({ projection }) {
  if (!projection) return [];
  const { x, y, band, extent } = projection;
  return [
    { kind: "pathBand", x, band },
    { kind: "path", x, y },
    { kind: "extent", x: [x[0], x.at(-1)], y: extent },
  ];
}

/** A horizontal line across all that is drawn. */
function rule(kind, { curve, projection, samples, means }, height) {
  const xs = [samples, means, curve, projection].flatMap((part) => part?.x ?? []);
  return { kind, x: [Math.min(...xs), Math.max(...xs)], y: [height, height] };
}

/** A threshold far from the data is left off: it would flatten everything else. */
function levelLayers(scene) {
  const { level, crossing, projection, samples, means } = scene;
  const heights = [...samples.y, ...means.y, ...(projection?.extent ?? [])];
  const amongData = level >= Math.min(...heights) && level <= Math.max(...heights);
  if (level === null || (crossing === null && !amongData)) return [];
  const dots = crossing === null ? [] : [{ kind: "crossing", x: [crossing], y: [level] }];
  return [rule("level", scene, level), ...dots];
}

function drawFit(scene) {
  const { curve } = scene;
  const level = levelLayers(scene);
  const keys = Object.entries(scene.keys);
  if (level.length) keys.push(["level", `threshold ${scene.level} ${scene.unit ?? ""}`.trim()]);
  byId("keys").replaceChildren(...keys.map(([part, text]) => element("li", text, part)));
  const shared = { time: scene.x_is_time, xLabel: scene.x_label };
  const marks = markLayers(scene, "y");
  const ahead = [...projectionLayers(scene), ...level];
  byId("residual-chart").hidden = !curve;
  if (!curve) return fitChart.draw({ ...shared, yLabel: scene.y_label }, [...marks, ...ahead]);
  const bands = [
    { kind: "sampleBand", x: curve.x, band: curve.sample_band },
    { kind: "lineBand", x: curve.x, band: curve.line_band },
  ].filter(({ band }) => band);
  const lines = [{ kind: "line", x: curve.x, y: curve.y }];
  if (scene.second) lines.push({ kind: "second", x: curve.x, y: scene.second.y });
  fitChart.draw(
    { ...shared, xLabel: null, yLabel: scene.y_label, stacked: "upper" },
    [...bands, ...marks, ...lines, ...ahead],
  );
  residualChart.draw(
    { ...shared, yLabel: scene.residual_label, stacked: "lower" },
    [...markLayers(scene, "residual"), rule("zero", scene, 0)],
  );
}

function drawSlopes(slopes) {
  const picker = byId("controls").elements.input;
  const inputs = slopes.map(({ input }) => input);
  if (JSON.stringify(inputs) !== JSON.stringify([...picker.options].map(({ value }) => value))) {
    picker.replaceChildren(...inputs.map((input) => new Option(input, input)));
  }
  picker.hidden = slopes.length < 2;
  const chosen = slopes.find(({ input }) => input === current().get("input")) ?? slopes[0];
  byId("slope-chart").hidden = !chosen;
  setText(
    byId("slope-note"),
    chosen
      ? "Each point is the coefficient in a fit of one part of the span, with its 95% range."
      : "This needs more samples, spread over time.",
  );
  if (!chosen) return;
  if (picker.value !== chosen.input) picker.value = chosen.input;
  slopeChart.draw({ time: true, xLabel: null, yLabel: chosen.label }, [
    { kind: "lineBand", x: chosen.time, band: chosen.band },
    { kind: "steps", x: chosen.time, y: chosen.slope },
  ]);
}

function drawCharts(scene) {
  const isEmpty = !scene.keys.samples && !scene.keys.means;
  byId("charts").hidden = isEmpty;
  byId("empty").hidden = !isEmpty;
  if (isEmpty) return;
  byId("coefficient-card").hidden = byId("slope-card").hidden = !scene.curve;
  drawFit(scene);
  drawSlopes(scene.slopes);
}

export function showStream(reply) {
  byId("per").hidden = !reply.timed;
  byId("side").hidden = !reply.trend;
  setText(byId("no-span"), reply.trend && current().get("crossing") ? "automatic" : "all time");
  for (const id of ["name", "headline", "notes", "empty"]) setText(byId(id), reply[id]);
  showVerdict(byId("verdict"), reply.verdict);
  fillRows(byId("facts"), reply.facts, () => rowOf("div", ["dt", "dd", "dd"]));
  fillRows(byId("coefficients"), reply.coefficients, tableRow);
  if (reply.charts) drawCharts(reply.charts);
}
