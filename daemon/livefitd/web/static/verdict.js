// A stream's state under its limits, as a word, and the reason for it.

import { setText } from "./dom.js";
import { localised } from "./times.js";

export const stateText = (state) => (state === "none" ? "no limits" : state);

/** `box` holds a `.state` and a `.reason`. With no limits, "ok" would claim that it is watched. */
export function showVerdict(box, { state, reason, limited }) {
  box.dataset.state = limited ? state : "none";
  setText(box.querySelector(".state"), stateText(box.dataset.state));
  setText(box.querySelector(".reason"), limited ? localised(reason) : "");
}
