// Adding, editing and deleting memories.

import { refreshAfterChange } from "./live.js";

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
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(form.dataset.memory, { method, headers, body });
    if (!response.ok) {
      const { detail } = await response.json().catch(() => ({}));
      problem.textContent = response.status === 401 ? "You are signed out." : (detail ?? "That failed. Try again.");
      return;
    }
    if (method === "POST" && form.elements.text.value === text) form.reset(); // Unless more was typed.
    await refreshAfterChange();
  } catch {
    problem.textContent = "The server cannot be reached. Try again.";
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
