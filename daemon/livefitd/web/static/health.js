// Whether the page can be trusted, said where it cannot scroll out of sight.

import { changed, current, keeping } from "./address.js";
import { byId, setText } from "./dom.js";
import { localised, momentText } from "./times.js";

const OUTAGES = {
  timeout: ["daemon away", (message) => `The daemon is away: ${message}.`],
  unreachable: ["offline", () => "The page's server is away: `livefit web` does not answer."],
  stalled: ["stalled", () => "The page's server, or the way to it, has stopped answering."],
};

let answered; // when the view last got an answer

function show(state, text = "", way = null) {
  setText(byId("state"), state);
  byId("state").classList.toggle("live", state === "live");
  byId("problem").hidden = !text;
  setText(byId("problem-text"), text);
  byId("way").hidden = !way;
  if (!way) return;
  setText(byId("way"), way.text);
  byId("way").href = way.address;
}

export function showAnswered({ problem }) {
  answered = Math.floor(Date.now() / 1000);
  document.body.classList.remove("stale");
  if (!problem) return show("live");
  show("daemon unhealthy", `The daemon has a problem: ${localised(problem)}`);
}

/** A page that was hidden has asked nothing meanwhile. */
export function showPaused() {
  if (byId("state").classList.contains("live")) show("connecting");
}

/** Returns whether what is on the screen is still worth seeing. After a refusal it would mislead. */
export function showFailure({ code, message }) {
  const [state, explain] = OUTAGES[code] ?? [];
  document.body.classList.toggle("stale", Boolean(state));
  if (state) {
    const hasFigures = document.querySelector("section:not([hidden])");
    const since = hasFigures ? ` What you see is from ${momentText(answered)}.` : "";
    show(state, `${explain(message)}${since} Still trying.`);
    return true;
  }
  if (code === "unknown_stream") {
    const search = current().get("stream");
    const advice = "It may have been dropped, or be spelt otherwise. It will appear here if it is fed.";
    const way = { text: "Search for it", address: changed({ search }, keeping("zone")) };
    show("no such stream", `There is no stream “${search}”. ${advice}`, way);
  } else {
    const sentence = `${message[0].toUpperCase()}${localised(message.slice(1))}.`;
    const address = `?${keeping("stream", "zone")}`;
    show(code.replace("_", " "), sentence, { text: "Reset the controls", address });
  }
  return false;
}
