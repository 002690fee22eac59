// Asks for the view in the address, again and again, and says so when that fails.

import { changed, current, followLinksInPlace } from "./address.js";
import { listenToControls, showControls } from "./controls.js";
import { byId, setText } from "./dom.js";
import { showList } from "./list.js";
import { showStream } from "./stream.js";

const VIEWS = {
  list: { path: "api/streams", show: showList, pauseMs: 1000 },
  stream: { path: "api/stream", show: showStream, pauseMs: 250 },
};
const RETRY_MS = 1000;
const LONGEST_PAUSE_MS = 5000;
const OUTAGES = {
  timeout: ["daemon away", "The daemon is away"],
  unreachable: ["offline", "The page's server is away"],
};

let following = new AbortController();
let shown; // the stream on the screen, or null for the list

async function ask(path, params, signal) {
  try {
    return await (await fetch(`${path}?${params}`, { signal })).json();
  } catch {
    return { error: { code: "unreachable", message: "`livefit web` does not answer" } };
  }
}

function showContent(name) {
  for (const view of Object.keys(VIEWS)) byId(view).hidden = view !== name;
  byId("name").hidden = byId("headline").hidden = name !== "stream";
}

function showProblem(error) {
  const [state, outage] = OUTAGES[error?.code] ?? [error ? error.code.replace("_", " ") : "live"];
  setText(byId("state"), state);
  byId("state").classList.toggle("live", !error);
  byId("problem").hidden = !error;
  // In an outage the last answer is still worth seeing. After a refusal it would mislead.
  document.body.classList.toggle("stale", Boolean(outage));
  if (outage) setText(byId("problem"), `${outage}: ${error.message}. Still trying.`);
  else if (error) {
    setText(byId("problem"), error.message[0].toUpperCase() + error.message.slice(1));
    showContent(null);
  }
}

async function follow() {
  following.abort();
  const { signal } = (following = new AbortController());
  const params = current();
  const stream = params.get("stream");
  const name = stream === null ? "list" : "stream";
  const view = VIEWS[name];
  if (stream !== shown) showContent(null);
  shown = stream;
  document.title = stream === null ? "livefit" : `${stream} · livefit`;
  byId("back").hidden = stream === null;
  byId("back").href = changed({ stream: "", crossing: "", side: "", input: "" });
  showControls(name);
  while (!signal.aborted && !document.hidden) {
    const began = performance.now();
    const reply = await ask(view.path, params, signal);
    if (signal.aborted) return;
    showProblem(reply.error);
    if (!reply.error) {
      showContent(name);
      view.show(reply);
    }
    params.set("seen", reply.version ?? "");
    // A view that is slow to answer is asked for less often, to leave the daemon to its sensors.
    const rest = Math.min(2 * (performance.now() - began), LONGEST_PAUSE_MS);
    const pause = reply.error ? RETRY_MS : Math.max(view.pauseMs, rest);
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

followLinksInPlace();
listenToControls();
addEventListener("popstate", follow);
document.addEventListener("visibilitychange", follow);
follow();
