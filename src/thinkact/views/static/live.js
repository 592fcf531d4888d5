// Keeps the page in step with the server. The server draws it; this only swaps what has changed.

const IDLE_MILLISECONDS = 3000;
const renderedHtml = new WeakMap();
const draft = document.getElementById("draft");
let events = null;
let refreshing = null;
let isStale = false;
let isLeaving = false;
let lastHtml = "";

// Parts that the server drew the same stay as they are, with their focus and what was typed.
function reconcile(region, fresh) {
  const old = [...region.children];
  const wanted = [...fresh.children].map((part) => {
    const at = old.findIndex((child) => renderedHtml.get(child) === part.outerHTML);
    if (at >= 0) return old.splice(at, 1)[0];
    renderedHtml.set(part, part.outerHTML);
    return part;
  });
  const unfolded = old.flatMap((part) => [...part.querySelectorAll("details[id][open]:not([data-short])")]);
  for (const part of old) part.remove();
  wanted.forEach((part, at) => {
    if (region.children[at] !== part) region.insertBefore(part, region.children[at] ?? null);
  });
  for (const { id } of unfolded) document.getElementById(id)?.setAttribute("open", "");
}

function keepingTheEndInView(change) {
  const end = document.querySelector("#standing");
  const wasInView = end && end.getBoundingClientRect().bottom < innerHeight + 40;
  change();
  if (wasInView) end.scrollIntoView({ block: "nearest" });
}

async function redraw() {
  const response = await fetch(location.href).catch(() => null);
  if (isLeaving) return;
  document.getElementById("offline").hidden = Boolean(response) && response.status < 500;
  if (response?.redirected || response?.status === 404) return location.reload();
  if (!response?.ok) return;
  const html = await response.text();
  if (html === lastHtml) return listen();
  lastHtml = html;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  keepingTheEndInView(() => {
    for (const region of document.querySelectorAll("[data-live]")) {
      reconcile(region, fresh.getElementById(region.id));
    }
    document.dispatchEvent(new Event("redrawn"));
    listen();
  });
}

export function refresh() {
  isStale = true;
  refreshing ??= (async () => {
    try {
      while (isStale) {
        isStale = false;
        await redraw();
      }
    } finally {
      refreshing = null;
    }
  })();
  return refreshing;
}

// Redraws stop first: one that finds the thread gone would reload, and so cancel the leaving.
export async function leaveAfter(request) {
  isLeaving = true;
  try {
    await request();
  } catch (error) {
    isLeaving = false;
    throw error;
  }
  location.href = "/";
}

function isDrawn(messageId) {
  return [...document.querySelectorAll("#steps > li")].some((item) => item.dataset.key === messageId);
}

function write(delta) {
  const isNew = draft.dataset.key !== delta.id;
  draft.dataset.key = delta.id;
  draft.hidden = isDrawn(delta.id);
  for (const part of draft.querySelectorAll("[data-part]")) {
    part.textContent = (isNew ? "" : part.textContent) + delta[part.dataset.part];
  }
}

function listen() {
  const address = document.querySelector("[data-events]")?.dataset.events;
  if (draft && (!address || isDrawn(draft.dataset.key))) draft.hidden = true;
  if (!address || (events && events.readyState !== EventSource.CLOSED)) return;
  delete draft.dataset.key;
  events = new EventSource(address);
  events.addEventListener("message", refresh);
  events.addEventListener("delta", (event) => keepingTheEndInView(() => write(JSON.parse(event.data))));
  events.addEventListener("status", (event) => {
    if (JSON.parse(event.data).status !== "running") event.target.close();
    refresh();
  });
}

// A page that is slow to draw is drawn less often, so that it leaves the server time to work.
async function refreshWhenIdle() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(refreshWhenIdle, Math.min(Math.max(IDLE_MILLISECONDS, 8 * (performance.now() - began)), 30_000));
  }
}

const regions = document.querySelectorAll("[data-live]");
for (const region of regions) {
  for (const part of region.children) renderedHtml.set(part, part.outerHTML);
}
if (regions.length) setTimeout(refreshWhenIdle, IDLE_MILLISECONDS);
document.getElementById("standing")?.scrollIntoView({ block: "nearest" });
listen();
