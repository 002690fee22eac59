// What goes on each of a stream's charts.

import { changed, current, go } from "./address.js";
import { Chart } from "./chart.js";
import { byId, element, setText } from "./dom.js";
import * as layers from "./layers.js";
import { isoText, momentText, zoneName } from "./times.js";

const NAMED_BREAKS = 3;

function pickSpan(start, end) {
  const step = end - start < 60 ? 0.001 : 1;
  const rounded = (time, round) => isoText(round(time / step) * step);
  go(changed({ last: "", start: rounded(start, Math.floor), end: rounded(end, Math.ceil) }));
}

const [fitChart, residualChart, driftChart, slopeChart] = ["fit", "residual", "drift", "slope"].map(
  (name) => new Chart(byId(`${name}-chart`), pickSpan),
);

const overTime = (yLabel) => ({ time: true, xLabel: `time (${zoneName()})`, yLabel });

function showKeys(id, keys) {
  byId(id).replaceChildren(...keys.map(([part, text]) => element("li", text, part)));
}

function eventKeys({ baseline, breaks, samples, means }) {
  const times = [...means.time, ...samples.time];
  const isInView = baseline?.[1] > Math.min(...times) && (baseline[0] ?? 0) <= Math.max(...times);
  const moments = breaks.slice(-NAMED_BREAKS).map((time) => momentText(Math.floor(time)));
  const count = breaks.length === 1 ? "a break" : `${breaks.length} breaks`;
  const which = breaks.length > NAMED_BREAKS ? ", the newest" : "";
  return [
    baseline && ["baseline", isInView ? "baseline" : "baseline, outside this span"],
    breaks.length && ["breaks", `${count}${which} at ${moments.join(", ")}`],
  ].filter(Boolean);
}

function drawFit(scene) {
  const { curve, x_is_time: time } = scene;
  const drawn = [
    ...layers.bandLayers(scene),
    ...layers.markLayers(scene, "x", "y"),
    ...layers.lineLayers(scene),
    ...layers.projectionLayers(scene),
  ];
  const levels = layers.levelsOver(drawn, scene);
  showKeys("keys", [
    ...Object.entries(scene.keys),
    ...(scene.usual ? [["usual", "fit of the baseline"]] : []),
    ...levels.map(({ key }) => key),
    ...(time ? eventKeys(scene) : []),
  ]);
  const labels = time ? overTime() : { time, xLabel: scene.x_label };
  const events = time ? scene : {};
  fitChart.draw(
    { ...labels, yLabel: scene.y_label, ...(curve && { xLabel: null, stacked: "upper" }) },
    [...drawn, ...levels.flatMap((level) => level.layers)],
    events,
  );
  byId("residual-chart").hidden = !curve;
  if (!curve) return;
  residualChart.draw(
    { ...labels, yLabel: scene.residual_label, stacked: "lower" },
    [...layers.markLayers(scene, "x", "residual"), layers.rule("zero", drawn, 0)],
    events,
  );
}

/** A relation's own chart has no time axis, on which its changes could show. */
function drawDrift(scene) {
  const marks = layers.markLayers(scene, "time", "drift");
  showKeys("drift-keys", eventKeys(scene));
  driftChart.draw(overTime(scene.drift_label), [...marks, layers.rule("zero", marks, 0)], scene);
}

function drawSlopes(scene) {
  const picker = byId("controls").elements.input;
  const inputs = scene.slopes.map(({ input }) => input);
  if (JSON.stringify(inputs) !== JSON.stringify([...picker.options].map(({ value }) => value))) {
    picker.replaceChildren(...inputs.map((input) => new Option(input, input)));
  }
  picker.hidden = inputs.length < 2;
  const chosen = scene.slopes[Math.max(inputs.indexOf(current().get("input")), 0)];
  byId("slope-chart").hidden = !chosen;
  setText(
    byId("slope-note"),
    chosen
      ? "Each point is the coefficient in a fit of one part of the span, with its 95% range."
      : "This needs more samples, spread over time.",
  );
  if (!chosen) return;
  if (picker.value !== chosen.input) picker.value = chosen.input;
  slopeChart.draw({ time: true, xLabel: null, yLabel: chosen.label }, layers.slopeLayers(chosen), scene);
}

export function drawCharts(scene) {
  byId("charts").hidden = !scene.keys.samples && !scene.keys.means;
  if (byId("charts").hidden) return;
  const hasTimes = new Set([...scene.means.time, ...scene.samples.time]).size > 1;
  const hasDrift = Boolean(scene.curve) && !scene.x_is_time && hasTimes;
  byId("coefficient-card").hidden = byId("slope-card").hidden = !scene.curve;
  byId("drift-card").hidden = !hasDrift;
  byId("drag-hint").hidden = !scene.x_is_time;
  drawFit(scene);
  drawSlopes(scene);
  if (hasDrift) drawDrift(scene);
}
