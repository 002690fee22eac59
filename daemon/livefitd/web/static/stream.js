// One stream: its words and figures.

import { current } from "./address.js";
import { drawCharts } from "./charts.js";
import { byId, fillRows, rowOf, setText, tableRow } from "./dom.js";
import { offerDownloads, showSummed } from "./downloads.js";
import { showName } from "./names.js";
import { localised } from "./times.js";
import { showVerdict } from "./verdict.js";

export function showStream(reply) {
  byId("per").hidden = !reply.timed;
  byId("side").hidden = !reply.trend;
  const hasThreshold = Boolean(current().get("crossing"));
  setText(byId("no-span"), reply.trend && hasThreshold ? "the last run" : "all time");
  setText(byId("stored"), hasThreshold ? "by its stored limits:" : "");
  showName(byId("name"), reply.name);
  for (const id of ["headline", "notes", "guidance"]) setText(byId(id), localised(reply[id]));
  showVerdict(byId("verdict"), reply.verdict);
  const facts = reply.facts.map((texts) => texts.map(localised));
  fillRows(byId("facts"), facts, () => rowOf("div", ["dt", "dd", "dd"]));
  fillRows(byId("coefficients"), reply.coefficients, tableRow);
  offerDownloads(reply.options);
  if (!reply.charts) return;
  drawCharts(reply.charts);
  showSummed(reply.charts.summed);
}
