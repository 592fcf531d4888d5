// Keeps the page in step with the server, which draws it.

import { reconcile } from "./reconcile.js";
import { updateSettled } from "./settled.js";
import { isStreaming, listen, startStreaming } from "./stream.js";

const IDLE_MILLISECONDS = 3000;
const BUSY_MILLISECONDS = 1000;
const regions = document.querySelectorAll("[data-live]");
let refreshing = null;
let isStale = false;
let isLeaving = false;
let changesMade = 0;
let lastHtml = "";
let timer;

function keepingTheEndInView(change) {
  const [end, top] = [document.querySelector("#standing"), scrollY];
  const wasInView = end && end.getBoundingClientRect().bottom < innerHeight + 40;
  change();
  if (wasInView) end.scrollIntoView({ block: "nearest" });
  if (scrollY !== top) document.dispatchEvent(new Event("scrolledbypage"));
}

async function redraw() {
  const changesBefore = changesMade;
  const response = await fetch(location.href).catch(() => null);
  const html = await response?.text().catch(() => null);
  if (isLeaving || changesMade !== changesBefore) return;
  document.getElementById("offline").hidden = Boolean(html) && response.status < 500;
  if (response?.redirected || response?.status === 404) return location.reload();
  if (!response?.ok || !html) return;
  if (html !== lastHtml) {
    lastHtml = html;
    const fresh = new DOMParser().parseFromString(html, "text/html");
    if (fresh.body.dataset.user !== document.body.dataset.user) return location.reload();
    keepingTheEndInView(() => {
      for (const region of regions) reconcile(region, [...(fresh.getElementById(region.id)?.children ?? [])]);
      document.dispatchEvent(new Event("redrawn"));
    });
  }
  listen();
  await updateSettled();
}

// A page that is slow to draw is drawn less often, so that it leaves the server time to work.
function refreshLater(lastTook = 0) {
  const isBusy = !isStreaming() && document.querySelector("[data-events], .settled[data-state=running]");
  const wait = Math.min(Math.max(isBusy ? BUSY_MILLISECONDS : IDLE_MILLISECONDS, 8 * lastTook), 30_000);
  clearTimeout(timer);
  if (regions.length) timer = setTimeout(() => document.hidden || refresh(), wait);
}

export function refresh() {
  isStale = true;
  refreshing ??= (async () => {
    let began;
    try {
      while (isStale) {
        isStale = false;
        began = performance.now();
        await redraw();
      }
    } finally {
      refreshing = null;
      refreshLater(performance.now() - began);
    }
  })();
  return refreshing;
}

// A page that was asked for before the change would show a decided call as waiting.
export function refreshAfterChange() {
  changesMade += 1;
  lastHtml = "";
  return refresh();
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

document.addEventListener("visibilitychange", () => regions.length && !document.hidden && refresh());
document.getElementById("standing")?.scrollIntoView({ block: "nearest" });
startStreaming({ refresh, keepingTheEndInView });
refreshLater();
