// A stream's chart as a picture, its samples as CSV and its fit as JSON.

import { current } from "./address.js";
import { byId, colour, element, setText } from "./dom.js";
import { grouped } from "./numbers.js";

const [MARGIN, LINE] = [16, 20]; // pixels

const fileName = (suffix) => `${current().get("stream").replace(/[^\p{L}\p{N}]+/gu, "-")}.${suffix}`;

/** `options` are those of the fit on the screen. */
export function offerDownloads(options) {
  const { robust, ...span } = options;
  const offer = (id, path, fields) => {
    const query = new URLSearchParams({ stream: current().get("stream"), ...fields });
    Object.assign(byId(id), { href: `${path}?${query}`, download: fileName(id) });
  };
  offer("csv", "api/samples.csv", span);
  offer("json", "api/v1/fit", options);
}

export function showSummed(count) {
  const text = `${grouped(count)} older samples are kept only as sums, and are not in the CSV.`;
  setText(byId("summed"), count > 0 ? text : "");
}

/** The title and the keys, as pieces of text with their places, in lines that fit the width. */
function caption(context, width) {
  const font = (style) => `${style} system-ui, sans-serif`;
  const title = (id, style) => ({ text: byId(id).textContent, font: font(style), isAlone: true });
  const keys = [...byId("keys").children].map((key) => ({
    text: key.textContent,
    font: font("12px"),
    swatch: getComputedStyle(key, "::before"),
  }));
  let [x, y] = [width, MARGIN];
  return [title("name", "bold 17px"), title("headline", "13px"), ...keys].map((piece) => {
    context.font = piece.font;
    const length = piece.isAlone ? width : context.measureText(piece.text).width + 2 * MARGIN;
    if (x + length > width) [x, y] = [0, y + LINE];
    x += length;
    return { ...piece, x: MARGIN + x - length, y };
  });
}

function write(context, { text, font, swatch, x, y }, width) {
  if (swatch) {
    Object.assign(context, { fillStyle: swatch.color, globalAlpha: swatch.opacity });
    context.fillRect(x, y - 9, 10, 10);
  }
  Object.assign(context, { font, fillStyle: colour("text"), globalAlpha: 1 });
  context.fillText(text, x + (swatch ? 14 : 0), y, width);
}

function savePicture() {
  const charts = [...document.querySelectorAll("#main-card canvas, #drift-card canvas")];
  const shown = charts.filter((chart) => chart.clientWidth);
  const [picture, width] = [element("canvas"), shown[0].clientWidth];
  const context = picture.getContext("2d");
  const pieces = caption(context, width);
  let top = pieces.at(-1).y + LINE / 2;
  const height = shown.reduce((sum, chart) => sum + chart.clientHeight, top + MARGIN);
  picture.width = (width + 2 * MARGIN) * devicePixelRatio;
  picture.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillStyle = colour("card");
  context.fillRect(0, 0, width + 2 * MARGIN, height);
  for (const piece of pieces) write(context, piece, width);
  for (const chart of shown) {
    context.drawImage(chart, MARGIN, top, chart.clientWidth, chart.clientHeight);
    top += chart.clientHeight;
  }
  Object.assign(element("a"), { href: picture.toDataURL(), download: fileName("png") }).click();
}

byId("png").addEventListener("click", savePicture);
