// Where the reader was in the list. The browser cannot restore that, as the rows come later.

import { changed, current, keeping } from "./address.js";

const recalled = (key) => JSON.parse(sessionStorage.getItem(key));
const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

let onScreen = null; // the address of the list that is shown
let isRestoring = false;

/** Call when the address has changed. `restores`: the next list opens where it was left. */
export function leaveList(restores) {
  isRestoring = restores;
  if (onScreen === null) return;
  remember(`place ${onScreen}`, { scroll: scrollY, opened: current().get("stream") });
  remember("list", onScreen);
  onScreen = null;
}

/** Returns the place to restore, if there is one. */
export function enterList() {
  const isNew = onScreen === null;
  onScreen = String(current());
  return isNew && isRestoring ? recalled(`place ${onScreen}`) : null;
}

/** The list as it was left, so that what was chosen for one stream does not follow to others. */
export function listAddress() {
  const left = recalled("list");
  const params = left === null ? keeping("per") : new URLSearchParams(left);
  return changed({ zone: current().get("zone") ?? "" }, params);
}

history.scrollRestoration = "manual";
addEventListener("pagehide", () => leaveList(true));
