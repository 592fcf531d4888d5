// The table of calls that wait for approval. Each call is a <tbody>, which also holds its editor.

import { editedArguments, isChanged } from "./arguments.js";

const rowsOf = (form) => [...form.querySelector("table").tBodies];
export const tickOf = (row) => row.querySelector(".tick input");
export const editorOf = (row) => row.querySelector(".editor");
const isEdited = (row) => [...row.querySelectorAll("textarea")].some(isChanged);
const counted = (number) => `${number.toLocaleString("en")} call${number === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fieldFor(shown) {
  const { label, name, exact = JSON.stringify(shown.textContent), lines } = shown.dataset;
  const field = element("textarea", { rows: 1, spellcheck: false, defaultValue: shown.textContent });
  Object.assign(field.dataset, { name, exact }, lines === undefined ? {} : { lines });
  const hint = exact.startsWith('"') ? "" : lines === undefined ? " (JSON)" : " (one on each line)";
  return element("label", {}, label + hint, field);
}

export function setEditor(row, editor) {
  if (editor) row.append(editor);
  else editorOf(row).remove();
  row.querySelector("[data-do=edit]").textContent = editor ? "Undo" : "Edit";
  row.classList.toggle("edited", isEdited(row));
}

export function setTick(row, isTicked) {
  tickOf(row).checked = isTicked;
  row.classList.toggle("left-out", !isTicked);
}

export function sumUp(form) {
  const leftOut = form.querySelectorAll(".left-out").length;
  const ticked = rowsOf(form).length - leftOut;
  const edited = form.querySelectorAll(".edited:not(.left-out)").length;
  const all = tickOf(form.querySelector("thead"));
  all.checked = !leftOut;
  all.indeterminate = Boolean(leftOut && ticked);
  form.querySelector(".why").hidden = !leftOut;
  const button = form.querySelector("button[value]");
  button.textContent = ticked ? `Approve ${counted(ticked)}` : `Reject ${counted(leftOut)}`;
  button.className = ticked ? "primary" : "danger";
  const changes = [edited && `${counted(edited)} edited`, leftOut && `${counted(leftOut)} left out`];
  form.querySelector(".buttons [role=status]").textContent = changes.filter(Boolean).join(", ") || "Untick a row to leave it out.";
}

export function openEditor(form, row) {
  const shown = [...row.querySelectorAll("td[data-name]"), ...form.querySelectorAll("dd[data-name]")];
  const fields = element("td", { className: "fields" }, ...shown.map(fieldFor), element("p", { className: "refusal" }));
  setEditor(row, element("tr", { className: "editor" }, fields));
}

const buttons = {
  // An editor stays open for as long as its edit stands, so that what will run is in view.
  edit(form, row) {
    if (editorOf(row)) return setEditor(row, null);
    openEditor(form, row);
    row.querySelector("textarea").focus();
  },
  nextMarked(form) {
    const marked = [...form.querySelectorAll(".marked")];
    const at = marked.findIndex((row) => row.ariaCurrent);
    marked[at]?.removeAttribute("aria-current");
    const next = marked[(at + 1) % marked.length];
    next.ariaCurrent = "true";
    next.scrollIntoView({ block: "nearest" });
  },
};

function decisionOn(row) {
  if (!tickOf(row).checked) return '{"type":"reject"}';
  if (!isEdited(row)) return '{"type":"approve"}';
  try {
    return `{"type":"edit","arguments":${editedArguments(row)}}`;
  } catch (error) {
    throw Object.assign(error, { callId: row.dataset.call });
  }
}

// The request's body. It names each question that is shown, and so can decide no other.
export function batchDecisions(form) {
  for (const refusal of form.querySelectorAll(".refusal")) refusal.textContent = "";
  const decisions = rowsOf(form).map((row) => `"${row.dataset.question}":${decisionOn(row)}`);
  return `{"decisions":{${decisions}},"reason":${JSON.stringify(form.elements.reason.value || null)}}`;
}

// Puts an error at the row that it is about, and returns the error for the whole table.
export function atItsRow(form, error) {
  const rows = rowsOf(form);
  const at = rows.findIndex((row) => row.dataset.call === error.callId && editorOf(row));
  if (at < 0) return error;
  rows[at].querySelector(".refusal").textContent = error.message;
  rows[at].querySelector("textarea").focus();
  rows[at].scrollIntoView({ block: "nearest" });
  return new Error(`Nothing was approved. Correct the edit in row ${at + 1}, or undo it.`);
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".batch [data-do]")) return;
  buttons[target.dataset.do](target.form, target.closest("tbody"));
  sumUp(target.form);
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches(".batch table *")) return;
  const row = target.closest("tbody");
  if (target.type === "checkbox") for (const one of row ? [row] : rowsOf(target.form)) setTick(one, target.checked);
  else if (row.classList.contains("edited") === isEdited(row)) return;
  else row.classList.toggle("edited");
  sumUp(target.form);
});
