// The form and the address, kept in step.

import { changed, current, go } from "./address.js";
import { byId, setText } from "./dom.js";
import { asTyped, readNumber } from "./numbers.js";
import { browserZone, dayOf, edgeText, secondsOf, spanOfDay } from "./times.js";

const CHOSEN = "chosen"; // stands for the span's `start` and `end`
const NO_RANGE = { start: "", end: "" };
const TYPING_MS = 800; // "-" and "1e" are no mistakes until the typing stops

const form = byId("controls");
const fields = form.elements;
let complaining;

function showChoice(field, value) {
  // An address may hold a choice that the picker does not offer.
  field.querySelector(".extra")?.remove();
  if (![...field.options].some((option) => option.value === value)) {
    const text = value === CHOSEN ? "chosen range" : edgeText(value);
    field.add(Object.assign(new Option(text, value), { className: "extra" }));
  }
  field.value = value;
}

function showRange(start, end, isReturn) {
  byId("range").hidden = !start;
  fields.end.parentElement.hidden = Boolean(start);
  setText(byId("range-text"), `${edgeText(start)} to ${edgeText(end ?? "now")}`);
  const day = secondsOf(start) ? dayOf(secondsOf(start)) : "";
  const isDay = day && JSON.stringify(spanOfDay(day)) === JSON.stringify({ start, end });
  if (isReturn || document.activeElement !== fields.day) fields.day.value = isDay ? day : "";
}

function showThresholdProblem(problem = "") {
  clearTimeout(complaining);
  fields.crossing.ariaInvalid = problem ? "true" : null;
  setText(byId("threshold-problem"), problem);
}

/** After Back or Forward, even the field that has the focus follows the address. */
export function showControls(view, isReturn) {
  const params = current();
  const given = (name) => params.get(name) ?? "";
  for (const label of form.querySelectorAll("[data-view]")) {
    label.hidden = label.dataset.view !== view;
  }
  showChoice(fields.last, params.has("start") ? CHOSEN : given("last"));
  for (const name of ["end", "per", "side", "zone"]) showChoice(fields[name], given(name));
  showRange(params.get("start"), params.get("end"), isReturn);
  fields.robust.checked = /^(true|1|)$/i.test(params.get("robust") ?? "false");
  if (fields.search.value !== given("search")) fields.search.value = given("search");
  const { number = "" } = readNumber(fields.crossing.value);
  const isBeingTyped = document.activeElement === fields.crossing && number === given("crossing");
  if (isBeingTyped) return;
  fields.crossing.value = asTyped(given("crossing"));
  showThresholdProblem();
}

/** A wrong threshold is taken out of the address, so that no answer to an earlier one stays. */
function thresholdChanges(typed) {
  const { number = "", problem } = readNumber(typed);
  showThresholdProblem();
  if (problem) complaining = setTimeout(showThresholdProblem, TYPING_MS, problem);
  return { crossing: number };
}

function changesFor({ name, value, checked, validity }, params) {
  switch (name) {
    case "crossing":
      return thresholdChanges(value);
    case "robust":
      return { robust: checked ? "true" : "" };
    case "day":
      if (!validity.valid) return null; // as a date often is while it is typed
      return value ? { last: "", ...spanOfDay(value) } : NO_RANGE;
    case "last":
      return { last: value, ...(params.has("start") && NO_RANGE) };
    default:
      return { [name]: value };
  }
}

function apply({ target }) {
  const changes = changesFor(target, current());
  const isTyped = ["search", "text"].includes(target.type) || (target.type === "date" && current().has("start"));
  if (changes) go(changed({ ...changes, page: "" }), { replace: isTyped });
}

export function listenToControls() {
  setText(fields.zone.options[0], browserZone);
  fields.zone.hidden = browserZone === "UTC";
  addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("clear").addEventListener("click", () => go(changed(NO_RANGE)));
}
