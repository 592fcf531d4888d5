// The events of a running thread. Over plain HTTP a browser opens only six connections to a site,
// so one tab holds a stream: the one that was last opened or used. The others poll.

const tabs = new BroadcastChannel("thinkact-stream");
const draft = document.getElementById("draft");
let events = null;
let isThisTabsTurn = true;
let page = null;

export const isStreaming = () => Boolean(events) && events.readyState !== EventSource.CLOSED;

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

function close() {
  events?.close();
  if (draft) draft.hidden = true;
}

export function listen() {
  const address = document.querySelector("[data-events]")?.dataset.events;
  if (draft && (!address || isDrawn(draft.dataset.key))) draft.hidden = true;
  if (!address || isStreaming() || !isThisTabsTurn || document.hidden) return;
  tabs.postMessage("taken");
  delete draft.dataset.key;
  events = new EventSource(address);
  events.addEventListener("message", () => page.refresh());
  events.addEventListener("delta", (event) => page.keepingTheEndInView(() => write(JSON.parse(event.data))));
  events.addEventListener("status", (event) => {
    if (JSON.parse(event.data).status !== "running") event.target.close();
    page.refresh();
  });
}

// `callbacks` has `refresh` and `keepingTheEndInView`.
export function startStreaming(callbacks) {
  page = callbacks;
  tabs.addEventListener("message", () => {
    isThisTabsTurn = false;
    close();
  });
  for (const name of ["focus", "pointerdown", "keydown"]) {
    addEventListener(name, () => {
      isThisTabsTurn = true;
      listen();
    });
  }
  document.addEventListener("visibilitychange", () => document.hidden && close());
  listen();
}
