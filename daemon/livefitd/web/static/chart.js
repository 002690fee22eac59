// Layers of points, lines and bands on one uPlot, which follows its box and the colour scheme.

import { axes, scales } from "./axes.js";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function colour(name, alpha = "") {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + alpha;
}

const dots = (size, fill, stroke) => ({
  paths: () => null,
  points: { show: true, size, fill, stroke: stroke ?? fill, width: stroke ? 1 : 0 },
});
const line = (stroke, width, dash) => ({ stroke, width, dash, points: { show: false } });

const STYLES = {
  samples: () => dots(4, colour("sample", "b0")),
  fewSamples: () => dots(7, colour("sample", "d0")),
  means: () => dots(5, "transparent", colour("mean")),
  crossing: () => dots(10, colour("level")),
  line: () => line(colour("line"), 2),
  second: () => line(colour("line"), 2, [8, 5]),
  path: () => line(colour("path"), 2),
  extent: () => line("transparent", 1),
  zero: () => line(colour("line"), 1),
  level: () => line(colour("level"), 1.5, [6, 5]),
  steps: () => ({ ...line(colour("line"), 1.5), points: dots(5, colour("line")).points }),
};
const BANDS = {
  lineBand: { fill: ["line", "48"], auto: true },
  sampleBand: { fill: ["line", "1c"], auto: true },
  pathBand: { fill: ["path", "28"], auto: false }, // its "extent" sets the scale instead
};

/** uPlot wants one ascending x for all series, with null where a series has no value. */
function aligned(layers) {
  const xs = layers.flatMap(({ x }) => x);
  const order = xs.map((_, at) => at).sort((a, b) => xs[a] - xs[b]);
  const columns = [order.map((at) => xs[at])];
  let offset = 0;
  for (const { x, y, band } of layers) {
    for (const values of band ?? [y]) columns.push(order.map((at) => values[at - offset] ?? null));
    offset += x.length;
  }
  return columns;
}

function seriesAndBands(kinds) {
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

export class Chart {
  #box;
  #onSpan;
  #plot;
  #layout;
  #drawn;

  /** `onSpan` gets the times that the user drags across. */
  constructor(box, onSpan) {
    this.#box = box;
    this.#onSpan = onSpan;
    new ResizeObserver(() => box.clientWidth && this.#plot?.setSize(this.#size())).observe(box);
    darkScheme.addEventListener("change", () => this.#drawn && this.draw(...this.#drawn));
  }

  draw(labels, layers) {
    this.#drawn = [labels, layers];
    const kinds = layers.map(({ kind }) => kind);
    const layout = JSON.stringify([labels, kinds, darkScheme.matches]);
    if (layout === this.#layout) return this.#plot.setData(aligned(layers));
    this.#layout = layout;
    this.#plot?.destroy();
    this.#plot = new uPlot(this.#options(labels, kinds), aligned(layers), this.#box);
  }

  #size() {
    return { width: this.#box.clientWidth, height: this.#box.clientHeight };
  }

  #options(labels, kinds) {
    return {
      ...this.#size(),
      ...seriesAndBands(kinds),
      axes: axes(labels, colour),
      scales: scales(labels),
      padding: [10, 12, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      legend: { show: false },
      cursor: {
        show: labels.time,
        y: false,
        points: { show: false },
        drag: { setScale: false, dist: 8 },
      },
      hooks: { setSelect: [(plot) => this.#selected(plot)] },
    };
  }

  #selected(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ width: 0, height: 0 }, false);
    if (width) this.#onSpan(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }
}
