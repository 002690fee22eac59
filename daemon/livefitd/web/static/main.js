// Asks for the view in the address, again and again, and says so when that fails.

import { current, followLinksInPlace } from "./address.js";
import { listenToControls, showControls } from "./controls.js";
import { byId } from "./dom.js";
import { showAnswered, showFailure, showPaused } from "./health.js";
import { focusedStream, showList } from "./list.js";
import { leaveList, listAddress } from "./places.js";
import { showStream } from "./stream.js";

const VIEWS = {
  list: { path: "api/streams", show: showList, pauseMs: 1000 },
  stream: { path: "api/stream", show: showStream, pauseMs: 250 },
};
const RETRY_MS = 1000;
const LONGEST_PAUSE_MS = 5000;
const STALLED_MS = 4000; // the server itself gives up on the daemon sooner
const GIVE_UP_MS = 20000; // a stalled connection may never end, while a new one works

let following = new AbortController();
let shown; // the stream on the screen, or null for the list

async function ask(path, params, following) {
  const stalling = setTimeout(() => showFailure({ code: "stalled" }), STALLED_MS);
  const signal = AbortSignal.any([following, AbortSignal.timeout(GIVE_UP_MS)]);
  try {
    return await (await fetch(`${path}?${params}`, { signal })).json();
  } catch ({ name }) {
    return { error: { code: name === "TimeoutError" ? "stalled" : "unreachable" } };
  } finally {
    clearTimeout(stalling);
  }
}

function showContent(name) {
  for (const view of Object.keys(VIEWS)) byId(view).hidden = view !== name;
  byId("title").hidden = name !== "stream";
}

function changeView(stream) {
  leaveList();
  showContent(null);
  scrollTo(0, 0);
  shown = stream;
  document.title = stream === null ? "livefit" : `${stream} · livefit`;
  byId("back").hidden = stream === null;
}

async function follow() {
  following.abort();
  const { signal } = (following = new AbortController());
  const params = current();
  const stream = params.get("stream");
  const name = stream === null ? "list" : "stream";
  const view = VIEWS[name];
  if (stream !== shown) changeView(stream);
  byId("back").href = listAddress();
  showControls(name);
  if (document.hidden) showPaused();
  while (!signal.aborted && !document.hidden) {
    const began = performance.now();
    const reply = await ask(view.path, params, signal);
    if (signal.aborted) return;
    if (!reply.error) {
      showAnswered(reply);
      showContent(name);
      view.show(reply);
    } else if (!showFailure(reply.error)) showContent(null);
    // A view that is slow to answer is asked for less often, to leave the daemon to its sensors.
    const rest = Math.min(2 * (performance.now() - began), LONGEST_PAUSE_MS);
    const pause = reply.error ? RETRY_MS : Math.max(view.pauseMs, rest);
    await new Promise((resume) => setTimeout(resume, pause));
    params.set("seen", reply.version ?? "");
    params.set("held", focusedStream() ?? "");
  }
}

followLinksInPlace();
listenToControls();
for (const event of ["moved", "popstate"]) addEventListener(event, follow);
document.addEventListener("visibilitychange", follow);
follow();
