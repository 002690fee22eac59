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
let stalling; // runs from the oldest question that has had no answer, whatever was asked since

async function ask(path, params, following) {
  stalling ??= setTimeout(() => showFailure({ code: "stalled" }), STALLED_MS);
  const signal = AbortSignal.any([following, AbortSignal.timeout(GIVE_UP_MS)]);
  try {
    return await (await fetch(`${path}?${params}`, { signal })).json();
  } catch ({ name }) {
    return { error: { code: name === "TimeoutError" ? "stalled" : "unreachable" } };
  } finally {
    if (!following.aborted) stalling = clearTimeout(stalling);
  }
}

function showContent(name) {
  for (const view of Object.keys(VIEWS)) byId(view).hidden = view !== name;
  byId("title").hidden = name !== "stream";
}

/** Returns whether the reply is on the screen. */
function showReply(name, reply) {
  let { error } = reply;
  try {
    if (!error) {
      showContent(name);
      VIEWS[name].show(reply);
      showAnswered(reply);
    }
  } catch (fault) {
    reportError(fault);
    error = { code: "fault", message: `this view cannot be drawn: ${fault.message}` };
  }
  if (error && !showFailure(error)) showContent(null);
  return !error;
}

function changeView(stream) {
  showContent(null);
  scrollTo(0, 0);
  shown = stream;
  document.title = stream === null ? "livefit" : `${stream} · livefit`;
  byId("back").hidden = stream === null;
}

async function follow(event) {
  following.abort();
  const { signal } = (following = new AbortController());
  const params = current();
  const stream = params.get("stream");
  const name = stream === null ? "list" : "stream";
  const view = VIEWS[name];
  const isReturn = event?.type === "popstate";
  leaveList(isReturn || stream !== shown);
  if (stream !== shown) changeView(stream);
  byId("back").href = listAddress();
  showControls(name, isReturn);
  if (document.hidden) showPaused();
  while (!signal.aborted && !document.hidden) {
    const began = performance.now();
    params.set("held", focusedStream() ?? "");
    const reply = await ask(view.path, params, signal);
    if (signal.aborted) return;
    const isShown = showReply(name, reply);
    params.set("seen", (isShown && reply.version) || "");
    // A view that is slow to answer is asked for less often, to leave the daemon to its sensors.
    const rest = Math.min(2 * (performance.now() - began), LONGEST_PAUSE_MS);
    const pause = isShown ? Math.max(view.pauseMs, rest) : RETRY_MS;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

followLinksInPlace();
listenToControls();
for (const event of ["moved", "popstate"]) addEventListener(event, follow);
document.addEventListener("visibilitychange", follow);
follow();
