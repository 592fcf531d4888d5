// Adding files to a thread, by the button, a drop or a paste. The server draws how each was read.

import { addToDraft, draftOf } from "./drafts.js";
import { leaveAfter } from "./live.js";

const MAX_BYTES = 50_000_000;
const section = document.getElementById("uploads");
const composer = document.querySelector("form.composer");
const [button, picker, status, problems, cards] = section.children;
const isInChat = Boolean(section.dataset.link);
// The box for a new task has no thread yet, and its first file makes one.
const keptLink = isInChat ? null : draftOf(composer).link;
const link = section.dataset.link ?? keptLink ?? `/threads/${randomId()}`;
const drawnHtml = new WeakMap();
let queue = Promise.resolve();
let unfinished = 0;
let sendsAfterwards = false;
let lastDraw = 0;

function randomId() {
  return [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function request(path, options) {
  const headers = { "Thinkact-Page": "1", ...options.headers };
  const response = await fetch(`/api${link}/files${path}`, { ...options, headers }).catch(() => {
    throw new Error("It could not be sent. Check that it is a file and that the server can be reached.");
  });
  const data = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(data.detail ?? `The server answered ${response.status}.`);
  return data;
}

// Cards that are drawn the same stay as they are.
async function draw(nameToOpen) {
  const turn = ++lastDraw;
  const response = await fetch(`${link}/files`).catch(() => null);
  if (!response || response.redirected || (!response.ok && response.status !== 404)) return;
  const html = response.ok ? await response.text() : "";
  if (turn !== lastDraw) return;
  const old = new Map([...cards.children].map((card) => [card.dataset.name, card]));
  const fresh = [...new DOMParser().parseFromString(html, "text/html").querySelectorAll(".upload")].map((card) => {
    const before = old.get(card.dataset.name);
    if (before && drawnHtml.get(before) === card.outerHTML) return before;
    drawnHtml.set(card, card.outerHTML);
    card.firstElementChild.open = before ? before.firstElementChild.open : isThreadNew();
    return card;
  });
  if (fresh.length !== old.size || fresh.some((card, at) => card !== cards.children[at])) cards.replaceChildren(...fresh);
  const opened = fresh.find((card) => card.dataset.name === nameToOpen);
  if (opened) {
    opened.firstElementChild.open = true;
    opened.scrollIntoView({ block: "nearest" });
  }
}

// One at a time, so that tables get their names in order.
function inTurn(name, doing, work) {
  if (!unfinished++) problems.textContent = "";
  queue = queue.then(async () => {
    status.textContent = `${doing} ${name}…`;
    try {
      status.textContent = await work();
    } catch (error) {
      status.textContent = "";
      problems.textContent += `${error.message.includes(name) ? "" : `${name}: `}${error.message}\n`;
      problems.scrollIntoView({ block: "nearest" });
    }
    if (--unfinished || !sendsAfterwards) return;
    sendsAfterwards = false;
    if (!problems.textContent) composer.requestSubmit();
  });
}

function sendToThisThread() {
  composer.dataset.url = `/api${link}/runs`;
}

// A new task's text outlasts a reload, and must not then start without its files.
function keepWithText() {
  if (!isInChat && composer.elements.message.value && composer.dataset.url.endsWith("/runs")) addToDraft(composer, { link });
}

function add(files) {
  for (const file of files) {
    inTurn(file.name, "Reading", async () => {
      if (file.size > MAX_BYTES) throw new Error(`The file is over ${MAX_BYTES / 1e6} MB, which is the most.`);
      const body = new FormData();
      body.append("file", file);
      const { name } = await request("", { method: "POST", body });
      sendToThisThread();
      keepWithText();
      await draw(name);
      return `Added ${name}.`;
    });
  }
}

const pathOf = (card) => `/${encodeURIComponent(card.dataset.name)}`;
const isThreadNew = () => Boolean(document.querySelector("#status .new"));
const hasFiles = (transfer) => transfer?.types.includes("Files");

cards.addEventListener("click", (event) => {
  // The second half of a double click could land on the next card.
  if (!event.target.matches("[data-remove]") || event.detail > 1) return;
  const card = event.target.closest(".upload");
  inTurn(card.dataset.name, "Removing", async () => {
    const remove = () => request(pathOf(card), { method: "DELETE" });
    // A thread that has nothing but this file goes with it.
    await (isThreadNew() && cards.children.length === 1 ? leaveAfter(remove) : remove().then(() => draw()));
    button.focus({ preventScroll: true });
    return `Removed ${card.dataset.name}.`;
  });
});

cards.addEventListener("change", ({ target }) => {
  if (!target.value) return;
  const card = target.closest(".upload");
  const { name } = card.dataset;
  const { option } = target.dataset;
  const body = JSON.stringify({ [option]: target.value });
  inTurn(name, "Reading", async () => {
    drawnHtml.delete(card); // After a refusal too, the fields must show what holds.
    try {
      await request(pathOf(card), { method: "PATCH", headers: { "Content-Type": "application/json" }, body });
    } finally {
      await draw(name);
    }
    cards.querySelector(`[data-name="${CSS.escape(name)}"] [data-option=${option}]`)?.focus();
    return `Read ${name} again.`;
  });
});

composer.addEventListener("input", keepWithText);
button.addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  add([...picker.files]);
  picker.value = "";
});

composer.addEventListener("paste", (event) => {
  // Cells that are copied from a spreadsheet come as text and as a picture.
  if (!hasFiles(event.clipboardData) || event.clipboardData.getData("text/plain").includes("\t")) return;
  event.preventDefault();
  add([...event.clipboardData.files]);
});

document.addEventListener("dragover", (event) => {
  if (!hasFiles(event.dataTransfer)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!hasFiles(event.dataTransfer)) return;
  event.preventDefault();
  add([...event.dataTransfer.files]);
});

// A message must not start its run before its files are there.
composer.addEventListener("submit", (event) => {
  if (!unfinished) return void (status.textContent = "");
  event.preventDefault();
  event.stopPropagation();
  sendsAfterwards = true;
  status.textContent = "Your message goes once the files have been read…";
});

// After Back, the box for a new task must not go on with the thread that it has started.
addEventListener("pageshow", (event) => event.persisted && !isInChat && cards.children.length && location.reload());

composer.prepend(button);
button.hidden = false;
if (isInChat) {
  document.addEventListener("redrawn", () => unfinished || draw());
  draw();
} else if (keptLink) {
  sendToThisThread();
  draw();
}
