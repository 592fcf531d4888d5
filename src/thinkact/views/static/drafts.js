// Keeps what is typed in a form until it has been sent. For the edits of calls, see edits.js.

import { isChanged } from "./arguments.js";
import { load, save } from "./storage.js";

const TEXT = ":is(textarea, input[type=text], input:not([type]))";
const FIELDS = `form[data-action]:not([data-outcomes]) ${TEXT}, form[data-outcomes] [name=answer]`;
const restored = new WeakSet();

const fieldsOf = (form) => [...form.querySelectorAll(FIELDS)];
const nameOf = (field) => `${field.name}:${field.dataset.call ?? ""}`;

function draftName({ dataset }) {
  return `draft:${dataset.draft ?? [dataset.action, dataset.url, dataset.at, dataset.question].join(" ")}`;
}

export const takesText = (form) => fieldsOf(form).length > 0;

// A draft has `texts` by field, and may have the `request` that tried to send them.
// That of a new task may have the `link` of the thread that holds its files.
export function draftOf(form) {
  return load(draftName(form)) ?? {};
}

export function addToDraft(form, parts) {
  save(draftName(form), { ...draftOf(form), ...parts });
}

export function dropDraft(form) {
  save(draftName(form), null);
}

export function saveTexts(form) {
  const changed = fieldsOf(form).filter(isChanged);
  if (!changed.length) return dropDraft(form);
  addToDraft(form, { texts: Object.fromEntries(changed.map((field) => [nameOf(field), field.value])) });
}

function restoreTexts() {
  for (const field of document.querySelectorAll(FIELDS)) {
    if (restored.has(field)) continue;
    restored.add(field);
    const text = draftOf(field.form).texts?.[nameOf(field)];
    if (isChanged(field)) saveTexts(field.form); // Typed while the page loaded.
    else if (text !== undefined) field.value = text;
  }
}

document.addEventListener("input", ({ target }) => target.matches(FIELDS) && saveTexts(target.form));
document.addEventListener("redrawn", restoreTexts);
restoreTexts();
