// Keeps the parts of a page that are marked data-live current, by fetching the page again.

import { fetchOverSocket } from "./sockets.js";

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

// The server has answered 429. It is left alone for as long as it asks, up to five minutes.
class Throttled extends Error {
  constructor(retryAfter) {
    super("too many requests");
    this.seconds = Math.min(Number(retryAfter) || 0, 300);
  }
}

// The browser parses the answer itself. No script here turns text into HTML, and the page's policy forbids it.
function load(address) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", address);
    request.setRequestHeader("X-Requested-With", "console");
    request.responseType = "document";
    request.onload = () => resolve(request);
    request.onerror = reject;
    request.send();
  });
}

function inUse(part) {
  const selection = getSelection();
  return (
    part.querySelector(":popover-open, select:focus, input:focus:not([type=checkbox]), :active") ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

function replace(part, fresh) {
  delete part.dataset.running;
  Object.assign(part.dataset, fresh.dataset);
  if (part.innerHTML === fresh.innerHTML) return true;
  if (inUse(part)) return false;
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const scrolled = [...part.querySelectorAll("[data-scrolls]")].map((table) => [table.id, table.scrollLeft]);
  part.replaceChildren(...fresh.childNodes);
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo({ left });
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return true;
}

// Says whether every part is now current.
async function refresh() {
  const address = document.querySelector("[data-page]").dataset.page;
  const answer = await load(address);
  if (answer.status === 429) throw new Throttled(answer.getResponseHeader("Retry-After"));
  if (answer.status >= 500) throw new Error(answer.statusText);
  if (!answer.response?.querySelector("[data-page]")) {
    // The job is gone, or the sign-in has ended. The page that says so takes this one's place.
    location.replace(address.split("#")[0]);
    return new Promise(() => {});
  }
  const title = (page) => page.querySelector("h1").textContent;
  if (title(document) !== title(answer.response)) document.getElementById("note")?.remove();
  const replaced = [...document.querySelectorAll("[data-live]")].map((part) =>
    replace(part, answer.response.getElementById(part.id)),
  );
  dispatchEvent(new Event("refreshed"));
  return replaced.every(Boolean);
}

async function fill(part) {
  const answer = await load(part.dataset.fill).catch(() => null);
  const fresh = answer?.response?.getElementById(part.id);
  if (fresh) part.replaceChildren(...fresh.childNodes);
}

// A tab that nobody looks at costs the server nothing.
let waiting = new AbortController();
document.addEventListener("visibilitychange", () => waiting.abort());

// With no WebSocket, one short request shows whether the server is throttling, and the page then polls.
async function waitForChange(address, signal) {
  const answer = await fetchOverSocket(address, signal);
  if (answer) return answer;
  const brief = new URL(address, location);
  brief.searchParams.set("seconds", 1);
  const { status, headers } = await fetch(brief, { signal, headers: { Accept: "application/json" } });
  return { ok: false, status, headers };
}

async function follow(part) {
  for (let current = true, pause = 1; ; await sleep(pause)) {
    if (document.hidden) continue;
    try {
      waiting = new AbortController();
      const answer = current && part.dataset.wait && (await waitForChange(part.dataset.wait, waiting.signal));
      if (answer.status === 429) throw new Throttled(answer.headers.get("Retry-After"));
      const polls = current && !answer.ok;
      current = await refresh();
      // A part with no address to wait at polls. So does someone who may list but not watch, who is refused at once.
      pause = polls ? 5 : 1;
      document.getElementById("offline").hidden = true;
    } catch (error) {
      // After a 429 nothing was missed, so the page is not fetched again for that.
      if (!(error instanceof Throttled)) current = false;
      if (error.name === "AbortError") continue;
      document.getElementById("offline").hidden = pause === 1;
      pause = Math.max(Math.min(pause * 2, 10), error.seconds ?? 0);
    }
  }
}

const fillAll = () => document.querySelectorAll("[data-fill]").forEach(fill);
fillAll();
document.querySelectorAll("[data-wait]").forEach(follow);
addEventListener("changed", () => refresh().then(fillAll, () => {}));
