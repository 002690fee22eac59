// The parts of a scene as layers of a chart, with what each of their points says of itself.

import { quantityText } from "./numbers.js";
import { momentText } from "./times.js";

const MARKS = { means: "mean of older samples", samples: "", outliers: "outlier" };
const FEW = 100;
const LARGER = { means: "fewMeans", samples: "fewSamples" };
const NEAR = 0.5; // of the data's height: a level further off would flatten everything else

const rangeText = (band, at) =>
  band[0][at] === null ? [] : [`95% range ${band.map((edge) => quantityText(edge[at])).join(" to ")}`];

/** `across` and `up` name the columns of the marks that go on the axes. */
export function markLayers(scene, across, up) {
  const isSparse = scene.samples.x.length + scene.means.x.length < FEW;
  return Object.entries(MARKS).map(([part, title]) => {
    const marks = scene[part];
    const said = (name, values, at, unit) =>
      (values[at] ?? null) === null ? "" : `${name} ${quantityText(values[at], unit)}`;
    const describe = (at) =>
      [
        momentText(marks.time[at]),
        ...marks.inputs.map(([name, values]) => said(name, values, at)),
        said("y", marks.y, at, scene.unit),
        said("residual", marks.residual, at, scene.unit),
        title,
      ].filter(Boolean);
    const kind = (isSparse && LARGER[part]) || part;
    return { kind, x: marks[across], y: marks[up], describe };
  });
}

export function bandLayers({ curve }) {
  return [
    { kind: "sampleBand", x: curve?.x, band: curve?.sample_band },
    { kind: "lineBand", x: curve?.x, band: curve?.line_band },
  ].filter(({ band }) => band);
}

export function lineLayers({ curve, second, usual }) {
  const heights = { line: curve?.y, second: second?.y, usual };
  return Object.entries(heights).flatMap(([kind, y]) => (y ? [{ kind, x: curve.x, y }] : []));
}

export function projectionLayers({ projection, unit }) {
  if (!projection) return [];
  const { x, y, band, extent } = projection;
  const describe = (at) => [
    momentText(Math.round(x[at])),
    `forecast ${quantityText(y[at], unit)}`,
    ...rangeText(band, at),
  ];
  return [
    { kind: "pathBand", x, band },
    { kind: "path", x, y, describe },
    { kind: "extent", x: [x[0], x.at(-1)], y: extent },
  ];
}

/** A horizontal line across all that is drawn. */
export function rule(kind, layers, height) {
  const xs = layers.flatMap(({ x }) => x);
  return { kind, x: [Math.min(...xs), Math.max(...xs)], y: [height, height] };
}

/** The threshold and the stored limits, each with its key, and as layers if it is near enough. */
export function levelsOver(layers, { levels, crossing, samples, means, projection }) {
  const heights = [...samples.y, ...means.y, ...(projection?.extent ?? [])];
  const [low, high] = [Math.min(...heights), Math.max(...heights)];
  const room = NEAR * (high - low);
  return levels.map(({ kind, y, text, is_watched }) => {
    const dot = is_watched && crossing !== null ? [{ kind: "crossing", x: [crossing], y: [y] }] : [];
    if (dot.length || (y >= low - room && y <= high + room)) {
      return { key: [kind, text], layers: [rule(kind, layers, y), ...dot] };
    }
    return { key: [kind, `${text}, ${y < low ? "below" : "above"} the chart`], layers: [] };
  });
}

export function slopeLayers({ time, slope, band, label }) {
  const describe = (at) => [
    `around ${momentText(Math.round(time[at]))}`,
    `${label} ${quantityText(slope[at])}`,
    ...rangeText(band, at),
  ];
  const slopes = slope.filter((each) => each !== null);
  const widths = band[1].map((high, at) => high - band[0][at]).sort((a, b) => a - b);
  const usual = widths[widths.length >> 1];
  const extent = [Math.min(...slopes) - usual, Math.max(...slopes) + usual];
  return [
    { kind: "slopeBand", x: time, band },
    { kind: "extent", x: [time[0], time.at(-1)], y: slopes.length ? extent : [] },
    { kind: "steps", x: time, y: slope, describe },
  ];
}
