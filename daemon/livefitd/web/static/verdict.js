// A stream's state under its limits, as a word, and the reason for it.

import { element, setText } from "./dom.js";

/** A stream with no limits gets nothing, since "ok" would claim that it is watched. */
export function showVerdict(box, verdict) {
  if (!box.firstChild) box.append(element("b"), " ", element("span"));
  box.hidden = !verdict?.limited;
  if (box.hidden) return;
  box.dataset.state = verdict.state;
  setText(box.firstChild, verdict.state);
  setText(box.lastChild, verdict.reason);
}
