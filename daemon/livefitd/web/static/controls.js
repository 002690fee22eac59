// The form and the address, kept in step.

import { changed, current, go } from "./address.js";
import { byId } from "./dom.js";

const form = byId("controls");
const clear = byId("clear");

export function showControls(view) {
  const params = current();
  for (const label of form.querySelectorAll("[data-view]")) {
    label.hidden = label.dataset.view !== view;
  }
  for (const name of ["search", "last", "end", "per", "crossing", "side"]) {
    const field = form.elements[name];
    const value = params.get(name) ?? "";
    // An address may hold a span that the picker does not offer.
    if (field.options && ![...field.options].some((option) => option.value === value)) {
      field.add(new Option(value, value));
    }
    if (field.value !== value) field.value = value;
  }
  clear.hidden = !params.has("start");
  clear.textContent = `From ${params.get("start")} ✕`;
}

function apply({ target: { name, value, tagName } }) {
  const params = current();
  const changes = { [name]: value, page: "" };
  if (name === "last" && params.has("start")) Object.assign(changes, { start: "", end: "" });
  // With a threshold a trend's fit starts at the last jump, and the picker should say so.
  const isFirstThreshold = name === "crossing" && value && !params.has("crossing");
  const hasSpan = ["last", "start"].some((edge) => params.has(edge));
  if (isFirstThreshold && !hasSpan && !byId("per").hidden) changes.last = "run";
  go(changed(changes), { replace: tagName === "INPUT" });
}

export function listenToControls() {
  addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  clear.addEventListener("click", () => go(changed({ start: "", end: "" })));
}
