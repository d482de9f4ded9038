// Streams a worker's output into the page, as text.

import { fetchOverSocket } from "./sockets.js";

const MAX_LINES = 5000;
const MAX_LINE_LENGTH = 10_000;
const CONTROLS = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const choice = document.getElementById("log-choice");
const view = document.getElementById("log");
const cut = document.getElementById("log-cut");
let source = "";
let shownAddress = "";
let reading = new AbortController();

// A progress bar redraws itself after a carriage return, so only its last state is shown.
const shown = (line) => line.replace(CONTROLS, "").split("\r").findLast(Boolean) ?? "";

const isAtEnd = () => view.scrollHeight - view.scrollTop - view.clientHeight < 30;

async function read(address, signal) {
  const isRunning = "running" in choice.dataset;
  // A plain request must end at once, so with no WebSocket a running worker's log is read again and again.
  const answer =
    (isRunning && (await fetchOverSocket(address, signal))) ||
    (await fetch(`${address}&once=1`, { signal, headers: { Accept: "application/json" } }));
  view.hidden = false;
  if (!answer.ok) {
    view.textContent = `The log cannot be read: ${(await answer.json()).message}`;
    return answer.status === 403;
  }
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  const last = document.createTextNode("");
  let pending = "";
  // Someone who has scrolled up keeps their place when the log is read again.
  const place = address === shownAddress && !isAtEnd() ? view.scrollTop : null;
  shownAddress = address;
  view.replaceChildren(last);
  cut.hidden = true;
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const atEnd = isAtEnd();
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop().slice(-MAX_LINE_LENGTH);
    last.before(...lines.slice(-MAX_LINES).map((line) => `${shown(line.slice(-MAX_LINE_LENGTH))}\n`));
    last.data = shown(pending);
    for (let extra = view.childNodes.length - 1 - MAX_LINES; extra > 0; extra--) view.firstChild.remove();
    cut.hidden = view.childNodes.length <= MAX_LINES && !address.includes("end=");
    if (atEnd) view.scrollTop = view.scrollHeight;
  }
  if (place !== null && isAtEnd()) view.scrollTop = place;
  // A running worker's stream also ends when a replica of the proxy stops.
  return !isRunning;
}

async function follow() {
  const wanted = document.hidden ? "" : choice.dataset.stream;
  if (wanted === source) return;
  reading.abort();
  const { signal } = (reading = new AbortController());
  source = wanted;
  if (!document.hidden) view.hidden = !wanted;
  while (wanted && !signal.aborted && !(await read(wanted, signal).catch(() => false))) {
    await new Promise((resolve) => setTimeout(resolve, 3000));
  }
}

follow();
addEventListener("refreshed", follow);
document.addEventListener("visibilitychange", follow);
