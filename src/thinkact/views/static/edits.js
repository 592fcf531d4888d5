// Keeps a person's edits, ticks and reasons until the call is decided, however its card is drawn
// again: after a reload, as a row of a changed table, or as a card of its own.

import { isChanged } from "./arguments.js";
import { editorOf, openEditor, setEditor, setTick, sumUp, tickOf } from "./batch.js";
import { setMode } from "./card.js";
import { hideOutdated } from "./outdated.js";
import { partsOf } from "./settled.js";
import { load, save } from "./storage.js";

const restored = new WeakSet();
// By thread, and then by question. Also here, for a browser that stores nothing.
const kept = new Map();
let lastFocused = null;

const isTable = (card) => card.matches(".batch");
const fieldsOf = (part) => [...part.querySelectorAll("textarea[data-name]")];
const nameOf = (card) => `edits:${card.dataset.outcomes}`;
const editsOf = (card) => load(nameOf(card)) ?? kept.get(nameOf(card)) ?? {};
const isBeingEdited = (card, part) => (isTable(card) ? editorOf(part) : card.dataset.mode === "editing");
const showEdit = (card, part) => hideOutdated(part, isBeingEdited(card, part) ? fieldsOf(part) : []);

function read(card, part) {
  const isEditing = isBeingEdited(card, part);
  const isLeftOut = isTable(card) ? !tickOf(part).checked : card.dataset.mode === "rejecting";
  if (!isEditing && !isLeftOut) return null;
  const texts = fieldsOf(part).filter(isChanged).map((field) => [field.dataset.name, field.value]);
  return { texts: isEditing ? Object.fromEntries(texts) : null, isLeftOut, reason: card.elements.reason.value };
}

function write(card, part, { texts, isLeftOut, reason }) {
  if (isTable(card)) {
    setTick(part, !isLeftOut);
    if (texts) openEditor(card, part);
  } else setMode(card, isLeftOut ? "rejecting" : "editing");
  for (const field of fieldsOf(part)) field.value = texts?.[field.dataset.name] ?? field.value;
  if (isTable(card)) part.classList.toggle("edited", fieldsOf(part).some(isChanged));
  if (isLeftOut && reason) card.elements.reason.value = reason;
  showEdit(card, part);
}

function store(card, parts, editOf) {
  const edits = editsOf(card);
  for (const part of parts) {
    const edit = editOf(card, part);
    if (edit) edits[part.dataset.question] = edit;
    else delete edits[part.dataset.question];
  }
  kept.set(nameOf(card), edits);
  save(nameOf(card), Object.keys(edits).length ? edits : null);
}

// The field that stands where one of a replaced card stood.
function successorOf(field) {
  const { question } = (field.closest("[data-question]") ?? partsOf(field.form).at(-1)).dataset;
  const part = document.querySelector(`.decision[data-question="${question}"], .decision [data-question="${question}"]`);
  if (field.name === "reason") return part?.closest("form").elements.reason;
  return part && (field.type === "checkbox" ? tickOf(part) : fieldsOf(part).find((other) => other.dataset.name === field.dataset.name));
}

function restore() {
  for (const card of document.querySelectorAll(".decision[data-outcomes]:has([name=reason])")) {
    if (restored.has(card)) continue;
    restored.add(card);
    const edits = editsOf(card);
    for (const part of partsOf(card)) {
      if (edits[part.dataset.question]) write(card, part, edits[part.dataset.question]);
      else if (isTable(card)) setTick(part, tickOf(part).checked); // Unticked while the page loaded.
    }
    if (isTable(card)) sumUp(card);
  }
  if (!lastFocused || lastFocused.isConnected || document.activeElement !== document.body) return;
  const [old, field] = [lastFocused, successorOf(lastFocused)];
  field?.focus({ preventScroll: true });
  if (field && field.type !== "checkbox") field.setSelectionRange(old.selectionStart, old.selectionEnd);
}

for (const name of ["input", "click"]) {
  // On the window, and so after the card has dealt with the event.
  addEventListener(name, ({ target }) => {
    if (!target.matches("[data-outcomes]:not([data-decided]) :is(input, textarea, [data-show], [data-do])")) return;
    const row = target.closest("tbody");
    store(target.form, row ? [row] : partsOf(target.form), read);
    if (row || !isTable(target.form)) showEdit(target.form, row ?? target.form);
  });
}

document.addEventListener("decided", ({ target: card }) => {
  store(card, partsOf(card), () => null);
  if (card.dataset.decided === "here") return;
  // What was typed here is not what ran.
  for (const part of partsOf(card)) {
    if (isTable(card)) setTick(part, true);
    else setMode(card, "deciding");
    if (editorOf(part)) setEditor(part, null);
    showEdit(card, part);
  }
});

document.addEventListener("focusin", ({ target }) => {
  lastFocused = target.matches("[data-outcomes] :is(input, textarea)") ? target : null;
});
document.addEventListener("redrawn", restore);
restore();
