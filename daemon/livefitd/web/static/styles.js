// How each kind of layer looks.

import { colour } from "./dom.js";

const dots = (size, fill, stroke, width = 1) => ({
  paths: () => null,
  points: { show: true, size, fill, stroke: stroke ?? fill, width: stroke ? width : 0 },
});
const line = (stroke, width, dash) => ({ stroke, width, dash, points: { show: false } });

const STYLES = {
  samples: () => dots(4, colour("sample", "b0")),
  fewSamples: () => dots(7, colour("sample", "d0")),
  means: () => dots(5, "transparent", colour("mean")),
  fewMeans: () => dots(9, colour("card"), colour("mean"), 2),
  outliers: () => dots(11, "transparent", colour("bad"), 1.5),
  crossing: () => dots(10, colour("level")),
  line: () => line(colour("line"), 2),
  second: () => line(colour("line"), 2, [8, 5]),
  usual: () => line(colour("good"), 2, [8, 5]),
  path: () => line(colour("path"), 2),
  extent: () => line("transparent", 1),
  zero: () => line(colour("line"), 1),
  level: () => line(colour("level"), 1.5, [6, 5]),
  limit: () => line(colour("bad"), 1.5, [6, 5]),
  steps: () => ({ ...line(colour("line"), 1.5), points: dots(5, colour("line")).points }),
};
const BANDS = {
  lineBand: { fill: ["line", "48"], auto: true },
  sampleBand: { fill: ["line", "1c"], auto: true },
  // These may be vast, so an "extent" sets the scale instead.
  pathBand: { fill: ["path", "28"], auto: false },
  slopeBand: { fill: ["line", "48"], auto: false },
};

export function seriesAndBands(kinds) {
  const series = [{}];
  const bands = [];
  for (const kind of kinds) {
    if (kind in BANDS) {
      const { fill, auto } = BANDS[kind];
      const edge = { ...line("transparent", 1), auto };
      bands.push({ series: [series.length + 1, series.length], fill: colour(...fill) });
      series.push(edge, edge);
    } else series.push(STYLES[kind]());
  }
  return { series: series.map((each) => ({ ...each, spanGaps: true, pxAlign: 0 })), bands };
}

/** Shades the baseline and rules the breaks, which must not stretch the axes as a layer would. */
export function drawEvents(plot, { baseline, breaks = [] }) {
  const { ctx, bbox } = plot;
  const across = (time) => Math.round(plot.valToPos(time, "x", true));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  if (baseline) {
    const { min, max } = plot.scales.x;
    const [left, right] = baseline.map((time) => across(Math.min(Math.max(time ?? min, min), max)));
    ctx.fillStyle = colour("good", "20");
    ctx.fillRect(left, bbox.top, right - left, bbox.height);
  }
  ctx.fillStyle = colour("faint", "80");
  for (const time of breaks) ctx.fillRect(across(time), bbox.top, devicePixelRatio, bbox.height);
  ctx.restore();
}
