// What the forms do. Each sends one request to the REST routes.

import { editedArguments, isChanged, validJson } from "./arguments.js";
import { atItsRow, batchDecisions } from "./batch.js";
import { leaveAfter, refresh } from "./live.js";

const idempotencyKeys = new WeakMap();
// A message rejects only these. A card that comes while it is being typed may go unread.
let callsShownBeforeTyping = null;

async function send(form, body, method = "POST") {
  // Sent again unchanged after a lost response, it is the same request, and is not done twice.
  if (!idempotencyKeys.has(form) || idempotencyKeys.get(form).body !== body) {
    idempotencyKeys.set(form, { body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  }
  const headers = { "Content-Type": "application/json", "Idempotency-Key": idempotencyKeys.get(form).key };
  const response = await fetch(form.dataset.url, { method, headers, body }).catch(() => {
    throw new Error("The server cannot be reached. Try again.");
  });
  const data = await response.json().catch(() => ({}));
  if (!response.ok) {
    const error = new Error(data.detail ?? `The server answered ${response.status}.`);
    throw Object.assign(error, { status: response.status, callId: data.call_id });
  }
  idempotencyKeys.delete(form);
  return data;
}

function visit(run) {
  location.href = `/threads/${encodeURIComponent(run.thread)}`;
}

function typedMessage(form, rejects) {
  return JSON.stringify({ message: form.elements.message.value, rejects });
}

const actions = {
  start: async (form) => visit(await send(form, typedMessage(form))),
  post: (form) => send(form),
  async send(form) {
    await send(form, typedMessage(form, callsShownBeforeTyping ?? []));
    form.reset();
    callsShownBeforeTyping = null;
  },
  async remove(form) {
    if (!confirm("Delete this thread for good?")) return;
    await leaveAfter(() => send(form, undefined, "DELETE"));
  },
  decide(form, type) {
    const reason = (type === "reject" && form.elements.reason.value) || undefined;
    let decision = JSON.stringify({ type, reason, question: form.dataset.question });
    if (type === "edit") decision = `${decision.slice(0, -1)}, "arguments": ${editedArguments(form)}}`;
    return send(form, `{"decisions": {${JSON.stringify(form.dataset.call)}: ${decision}}}`);
  },
  async decideBatch(form, choice) {
    if (choice !== "decide") return; // Only the button decides, and not Enter in a field.
    try {
      await send(form, batchDecisions(form));
    } catch (error) {
      if (error.status !== 409) throw atItsRow(form, error);
      refresh();
      throw new Error("These calls had changed, so this decided nothing. Look at them again.");
    }
  },
  async fork(form) {
    const changed = [...form.querySelectorAll("textarea")].filter(isChanged);
    if (changed.length > 1) throw new Error("Change one call at a time.");
    const [field] = changed;
    const body = JSON.stringify({ at: Number(form.dataset.at), call_id: field?.dataset.call || undefined });
    if (!field) return visit(await send(form, body));
    const value = field.name === "arguments" ? validJson("That", field) : JSON.stringify(field.value);
    visit(await send(form, `${body.slice(0, -1)}, "${field.name}": ${value}}`));
  },
};

async function act(form, choice) {
  if (form.ariaBusy) return;
  const problem = form.querySelector(".problem");
  form.ariaBusy = "true";
  problem.textContent = "";
  try {
    await actions[form.dataset.action](form, choice);
    if (!["start", "fork", "remove"].includes(form.dataset.action)) await refresh();
    if (!form.isConnected) document.querySelector(".composer textarea")?.focus({ preventScroll: true });
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

function show(form, mode) {
  for (const part of form.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.includes(mode);
  form.querySelector(".problem").textContent = "";
  // Back in the first mode, the focus must not land on Approve, one key press from sending.
  const first = mode === "deciding" ? "[data-show]" : ":is(input, textarea)";
  form.querySelector(`[data-in]:not([hidden]) ${first}`).focus();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.action) return;
  event.preventDefault();
  // A card is submitted only by Enter in the reason for a rejection.
  act(form, "reject");
});

document.addEventListener("click", (event) => {
  const button = event.target.closest(".decision button");
  if (button?.dataset.show) show(button.form, button.dataset.show);
  // The second half of a double click could land on the next question.
  else if (button?.value && event.detail < 2) act(button.form, button.value);
});

document.addEventListener("input", (event) => {
  if (!event.target.matches(".composer textarea")) return;
  callsShownBeforeTyping ??= [...document.querySelectorAll("[data-question]")].map((shown) => shown.dataset.call);
  if (!event.target.value) callsShownBeforeTyping = null;
});

document.addEventListener("keydown", (event) => {
  const sends = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (sends && event.target.matches(".composer textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});
