// Layers of points, lines and bands on one uPlot, which follows its box and the colour scheme.

import { axes, scales } from "./axes.js";
import { element } from "./dom.js";
import { listenToPointer } from "./pointer.js";
import { drawEvents, seriesAndBands } from "./styles.js";
import { axisDate, zoneName } from "./times.js";

const REACH = 24; // pixels from a pointer to the mark that it means

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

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

export class Chart {
  #box;
  #plot;
  #layout;
  #drawn;
  #pointer = null;
  #tip = Object.assign(element("div", "", "tip"), { hidden: true, role: "tooltip" });
  #ring = Object.assign(element("div", "", "ring"), { hidden: true });

  /** `onSpan` gets the times that the user drags across. */
  constructor(box, onSpan) {
    this.#box = box;
    box.append(this.#ring, this.#tip);
    new ResizeObserver(() => box.clientWidth && this.#plot?.setSize(this.#size())).observe(box);
    darkScheme.addEventListener("change", () => this.#drawn && this.draw(...this.#drawn));
    listenToPointer(box, {
      point: (place) => this.#point(place),
      select: (...ends) => this.#select(ends),
      pick: (...ends) => {
        const [start, end] = this.#within(ends).map((x) => this.#plot.posToVal(x, "x"));
        if (this.#plot.scales.x.time && start < end) onSpan(start, end);
      },
    });
  }

  /** A layer with `describe` can be pointed at. `events` are a baseline and breaks, in time. */
  draw(labels, layers, events = {}) {
    this.#drawn = [labels, layers, events];
    this.#box.classList.toggle("timed", labels.time);
    const kinds = layers.map(({ kind }) => kind);
    const layout = JSON.stringify([labels, kinds, darkScheme.matches, zoneName()]);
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
      axes: axes(labels),
      scales: scales(labels),
      padding: [10, 12, 0, 0],
      tzDate: axisDate,
      legend: { show: false },
      cursor: { show: false },
      hooks: {
        drawAxes: [(plot) => drawEvents(plot, this.#drawn[2])],
        draw: [() => this.#point(this.#pointer)],
      },
    };
  }

  /** Two places in the viewport, as ascending places in the plot. */
  #within(ends) {
    const { left, width } = this.#plot.over.getBoundingClientRect();
    return ends.map((x) => Math.min(Math.max(x - left, 0), width)).sort((a, b) => a - b);
  }

  #select(ends) {
    const [left, right] = this.#within(ends);
    const width = this.#plot.scales.x.time ? right - left : 0;
    this.#plot.setSelect({ left, width, top: 0, height: this.#plot.over.clientHeight }, false);
  }

  #nearest(place) {
    const plot = this.#plot;
    const { left, top } = plot.over.getBoundingClientRect();
    let nearest = { distance: REACH };
    for (const layer of this.#drawn[1].filter(({ describe }) => describe)) {
      layer.y.forEach((height, at) => {
        const x = left + plot.valToPos(layer.x[at], "x");
        const y = top + plot.valToPos(height ?? NaN, "y");
        const distance = Math.hypot(x - place.x, y - place.y);
        // A later layer wins a tie, so that an outlier is named as one.
        if (distance <= nearest.distance) nearest = { distance, x, y, layer, at };
      });
    }
    return nearest.layer && nearest;
  }

  #point(place) {
    this.#pointer = place;
    const found = place && this.#nearest(place);
    this.#tip.hidden = this.#ring.hidden = !found;
    if (!found) return;
    this.#tip.replaceChildren(...found.layer.describe(found.at).map((line) => element("p", line)));
    const box = this.#box.getBoundingClientRect();
    const [x, y] = [found.x - box.left, found.y - box.top];
    const { offsetWidth: width, offsetHeight: height } = this.#tip;
    const left = Math.max(Math.min(x - width / 2, box.width - width), 0);
    this.#ring.style.translate = `${x}px ${y}px`;
    this.#tip.style.translate = `${left}px ${y > height + 14 ? y - height - 14 : y + 14}px`;
  }
}
