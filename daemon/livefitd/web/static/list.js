// The list of streams, a page at a time. A row belongs to one stream for as long as it is shown.

import { changed, current } from "./address.js";
import { byId, element, setText } from "./dom.js";
import { showName } from "./names.js";
import { grouped } from "./numbers.js";
import { enterList } from "./places.js";
import { drawSketch } from "./sketch.js";
import { showVerdict, stateText } from "./verdict.js";

const AIMING_MS = 2000; // rows stay put for so long after a pointer moved over them

const body = byId("streams");
let rowOf = new Map();
let aimed = { at: -Infinity };

const focusedRow = () => (body.contains(document.activeElement) ? document.activeElement.closest("tr") : null);
export const focusedStream = () => focusedRow()?.dataset.stream;

function fillRow({ stream, name, verdict, sketch, cells }) {
  const row = rowOf.get(stream) ?? byId("row").content.firstElementChild.cloneNode(true);
  const link = row.querySelector("a");
  row.dataset.stream = stream;
  link.href = changed({ stream, search: "", sort: "", state: "", page: "" });
  showName(link, name);
  showVerdict(row, verdict);
  drawSketch(row.querySelector("svg"), sketch);
  for (const [column, text] of Object.entries(cells)) setText(row.querySelector(`.${column}`), text);
  return row;
}

/** The others move around the focused row, which would lose the focus if it were moved itself. */
function arrange(rows) {
  const [wanted, focused] = [new Set(rows), focusedRow()];
  for (const row of [...body.children]) if (!wanted.has(row) && row !== focused) row.remove();
  let next = body.firstElementChild;
  for (const row of rows) {
    if (row === next || row === focused) next = row.nextElementSibling;
    else body.insertBefore(row, next);
  }
}

function showRows({ rows, held }) {
  const filled = rows.map(fillRow);
  // A row that got the focus while this answer was on its way may be missing from it.
  if (held === focusedStream() && !filled.includes(focusedRow())) focusedRow().remove();
  const isAiming = aimed.address === location.search && performance.now() - aimed.at < AIMING_MS;
  if (!isAiming) arrange(filled);
  rowOf = new Map([...body.children].map((row) => [row.dataset.stream, row]));
}

function showSorting(sort) {
  for (const heading of document.querySelectorAll("[data-sort]")) {
    const column = heading.dataset.sort;
    heading.ariaSort = { [column]: "ascending", [`-${column}`]: "descending" }[sort] ?? null;
    heading.firstChild.href = changed({ sort: sort === column ? `-${column}` : column, page: "" });
  }
}

function showCounts(counts, chosen) {
  for (const [at, [state, count]] of Object.entries(counts).entries()) {
    const link = byId("counts").children[at] ?? byId("counts").appendChild(element("a"));
    link.dataset.state = state;
    link.hidden = !count && state !== chosen;
    link.ariaCurrent = state === chosen ? "true" : null;
    link.href = changed({ state: state === chosen ? "" : state, page: "" });
    setText(link, `${grouped(count)} ${state === "none" ? "with " : ""}${stateText(state)}`);
  }
}

function countText({ first, stop, matches, total }, isFiltered) {
  const all = `${grouped(total)} stream${total === 1 ? "" : "s"}`;
  if (matches === 0) return `No match among ${all}`;
  const counted = isFiltered ? `${grouped(matches)} match${matches === 1 ? "" : "es"} among ${all}` : all;
  if (first >= matches) return `This page is past the end of ${counted}`;
  return stop - first === matches ? counted : `${grouped(first + 1)}–${grouped(stop)} of ${counted}`;
}

function showPaging({ first, stop, matches }, page) {
  for (const pager of document.querySelectorAll(".pager")) {
    const [previous, next] = pager.children;
    const hadFocus = pager.contains(document.activeElement);
    pager.hidden = first === 0 && stop === matches;
    Object.assign(previous, { hidden: first === 0, href: changed({ page: page - 1 }) });
    Object.assign(next, { hidden: stop >= matches, href: changed({ page: page + 1 }) });
    if (hadFocus && (previous.hidden || next.hidden)) {
      (next.hidden ? previous : next).focus({ preventScroll: true });
    }
  }
}

export function showList(reply) {
  const params = current();
  byId("per").hidden = byId("side").hidden = false;
  byId("welcome").hidden = reply.total > 0;
  byId("listing").hidden = reply.total === 0;
  setText(byId("first-command"), reply.first_command);
  setText(byId("no-span"), "all time");
  showRows(reply);
  showSorting(reply.sort);
  showCounts(reply.counts, params.get("state"));
  setText(byId("count"), countText(reply, params.get("search")?.trim() || params.get("state")));
  showPaging(reply, Number(params.get("page") || 1));
  const place = enterList();
  if (!place) return;
  rowOf.get(place.opened)?.querySelector("a").focus({ preventScroll: true });
  scrollTo(0, place.scroll);
}

for (const event of ["pointermove", "pointerdown"]) {
  body.addEventListener(event, () => (aimed = { at: performance.now(), address: location.search }));
}

byId("copy").addEventListener("click", () => {
  getSelection().selectAllChildren(byId("first-command"));
  navigator.clipboard?.writeText(byId("first-command").textContent);
});
