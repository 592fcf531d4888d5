// Adding, editing and deleting memories.

import { refreshAfterChange } from "./live.js";
import { request } from "./requests.js";

function showMode(form, mode) {
  for (const part of form.querySelectorAll("[data-mode]")) part.hidden = part.dataset.mode !== mode;
  form.querySelector(".problem").textContent = "";
  form.querySelector(mode === "editing" ? "textarea" : "button").focus();
}

async function change(form, method) {
  if (form.ariaBusy) return;
  const [problem, text] = [form.querySelector(".problem"), form.elements.text.value];
  const body = method === "DELETE" ? undefined : JSON.stringify({ text });
  form.ariaBusy = "true";
  problem.textContent = "";
  try {
    await request(form.dataset.memory, { method, body });
    if (method === "POST" && form.elements.text.value === text) form.reset(); // Unless more was typed.
    await refreshAfterChange();
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.memory) return;
  event.preventDefault();
  change(event.target, event.target.dataset.method);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest(".memory button[value]");
  if (!button) return;
  const { form, value } = button;
  if (value === "edit") showMode(form, "editing");
  if (value === "cancel") {
    form.reset();
    showMode(form, "reading");
  }
  if (value === "delete" && confirm(`Delete this memory?\n\n${form.elements.text.defaultValue}`)) {
    change(form, "DELETE");
  }
});
