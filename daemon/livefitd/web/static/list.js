// The list of streams, a page at a time.

import { changed, current } from "./address.js";
import { byId, element, fillRows, setText, tableRow } from "./dom.js";
import { showVerdict } from "./verdict.js";

const grouped = (count) => count.toLocaleString("en");

function linkedRow(texts) {
  const row = tableRow(texts);
  row.firstChild.append(element("a"), element("p", "", "verdict"));
  return row;
}

function countText({ rows, first, more, total }, search) {
  if (total === 0) return "No streams yet. Send some samples with `livefit feed` or a client.";
  if (rows.length === 0) return first ? "Nothing on this page." : "No stream matches. Case matters.";
  const range = `${grouped(first + 1)}–${grouped(first + rows.length)}`;
  if (search && more) return `Matches ${range}, among ${grouped(total)} streams`;
  return `${range} of ${grouped(search ? first + rows.length : total)}`;
}

function showSorting(sort) {
  for (const heading of document.querySelectorAll("[data-sort]")) {
    const column = heading.dataset.sort;
    heading.ariaSort = { [column]: "ascending", [`-${column}`]: "descending" }[sort] ?? null;
    heading.firstChild.href = changed({ sort: sort === column ? `-${column}` : column, page: "" });
  }
}

export function showList(reply) {
  const params = current();
  const body = byId("streams");
  byId("per").hidden = false;
  setText(byId("no-span"), "all time");
  fillRows(body, reply.rows.map((row) => row.cells), linkedRow);
  body.querySelectorAll("a").forEach((link, at) => {
    link.href = changed({ stream: reply.rows[at].stream });
    showVerdict(link.nextSibling, reply.rows[at].verdict);
  });
  showSorting(params.get("sort") ?? "stream");
  setText(byId("count"), countText(reply, params.get("search")));
  const page = Number(params.get("page") ?? 1);
  Object.assign(byId("previous"), { hidden: !reply.first, href: changed({ page: page - 1 }) });
  Object.assign(byId("next"), { hidden: !reply.more, href: changed({ page: page + 1 }) });
}
