// Adding, editing and deleting memories.

import { actions } from "./actions.js";
import { isChanged } from "./arguments.js";
import { dropDraft, saveTexts } from "./drafts.js";
import { send } from "./requests.js";

function setMode(form, mode) {
  for (const part of form.querySelectorAll("[data-mode]")) part.hidden = part.dataset.mode !== mode;
}

actions.addMemory = async (form) => {
  const text = form.elements.text.value;
  await send(form, JSON.stringify({ text }));
  if (form.elements.text.value === text) form.reset();
  else saveTexts(form); // More was typed meanwhile.
};

actions.changeMemory = async (form, choice) => {
  const { value, defaultValue } = form.elements.text;
  if (choice !== "delete") await send(form, JSON.stringify({ text: value }), "PUT");
  else if (confirm(`Delete this memory?\n\n${defaultValue}`)) await send(form, undefined, "DELETE");
};

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".memory button[type=button]")) return;
  const { form, value } = target;
  if (value === "cancel") {
    form.reset();
    dropDraft(form);
  }
  setMode(form, value === "edit" ? "editing" : "reading");
  form.querySelector(".problem").textContent = "";
  form.querySelector(value === "edit" ? "textarea" : "button").focus();
});

// drafts.js has put the text back, but into a field that is hidden.
function openUnsavedEdits() {
  for (const field of document.querySelectorAll("#memories textarea")) if (isChanged(field)) setMode(field.form, "editing");
}

document.addEventListener("redrawn", openUnsavedEdits);
openUnsavedEdits();
