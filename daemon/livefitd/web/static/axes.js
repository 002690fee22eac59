// Ticks and ranges that stay readable for values of any size.

import { colour } from "./dom.js";

const DAY = 86400;

// For each spacing of ticks: their text, then the text where the year, month or day changes.
const TIME_TICKS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [DAY, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, ":{ss}.{fff}", "\n{HH}:{mm}", null, null, null, "\n{HH}:{mm}", null, 1],
];

function numberTicks(plot, ticks) {
  const largest = Math.max(...ticks.map(Math.abs));
  const exponential = largest < 1e-3 || (largest >= 1e6 && ticks[1] - ticks[0] >= largest / 1e3);
  return ticks.map((tick) => {
    const rounded = Number(tick.toPrecision(14));
    return exponential && rounded ? rounded.toExponential().replace("+", "") : String(rounded);
  });
}

/** Some room around the values. If only rounding tells them apart, they count as one. */
function numberRange(low, high, share) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const pad = high - low > size * 1e-12 ? (high - low) * share : size / 10 || 1;
  return [low - pad, high + pad];
}

function timeRange(low, high, share) {
  const pad = (high - low) * share || 5;
  return [low - pad, high + pad];
}

export function scales({ time }) {
  const xRange = time ? timeRange : numberRange;
  return {
    // For a single time, uPlot would offer a range of years.
    x: { time, range: ({ data: [xs] }) => xRange(xs[0], xs.at(-1), 0.015) },
    y: { range: (plot, low, high) => numberRange(low, high, 0.06) },
  };
}

let upperWidth = 0;

/** The chart that is `stacked` as "lower" lines up with the "upper" one, which is drawn first. */
function yAxisWidth(texts, stacked) {
  const width = Math.max(52, ...(texts ?? []).map((text) => 8 * text.length + 6));
  if (stacked === "upper") upperWidth = width;
  return stacked === "lower" ? Math.max(width, upperWidth) : width;
}

export function axes({ time, xLabel, yLabel, stacked }) {
  const rule = { stroke: colour("rule"), width: 1 };
  const font = "12px system-ui, sans-serif";
  const common = { stroke: colour("faint"), grid: rule, ticks: { show: false }, font };
  const labelled = (label) => ({ ...common, label, labelFont: font, labelSize: 18 });
  return [
    {
      ...labelled(xLabel),
      space: 85,
      size: time ? 42 : 26,
      values: time ? TIME_TICKS : numberTicks,
    },
    {
      ...labelled(yLabel),
      space: 24,
      size: (plot, texts) => yAxisWidth(texts, stacked),
      values: numberTicks,
    },
  ];
}
