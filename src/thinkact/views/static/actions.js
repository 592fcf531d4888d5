// What the forms do. Each sends one request to the REST routes.

import { isChanged, validJson } from "./arguments.js";
import { atItsRow, batchDecisions } from "./batch.js";
import { cardDecision } from "./card.js";
import { cancelRun, sendMessage, startThread } from "./composer.js";
import "./edits.js";
import "./guard.js";
import { leaveAfter, refresh, refreshAfterChange } from "./live.js";
import { send, visit } from "./requests.js";
import { settleDecided } from "./settled.js";

async function decide(card, body) {
  try {
    await send(card, body);
  } catch (error) {
    if (error.status !== 409) throw error;
    refresh();
    throw new Error("The thread had changed, so this decided nothing. Look at it again.");
  }
  settleDecided(card);
}

// By a form's `data-action`. Each gets the form, and the value of the button that was pressed.
export const actions = {
  start: startThread,
  async send() {
    await sendMessage();
    for (const card of document.querySelectorAll("#standing .settled[data-state=failed]")) card.remove();
  },
  post: (form) => (form.dataset.url.endsWith("/cancel") ? cancelRun(form) : send(form)),
  async remove(form) {
    if (!confirm("Delete this thread for good?")) return;
    await leaveAfter(() => send(form, undefined, "DELETE"));
  },
  async decide(card, type) {
    // Enter submits a card only from the reason for a rejection.
    if (type || card.dataset.mode === "rejecting") await decide(card, cardDecision(card, type ?? "reject"));
  },
  async decideBatch(card, choice) {
    if (!choice) return; // Only the button decides, and not Enter in a field.
    try {
      await decide(card, batchDecisions(card));
    } catch (error) {
      throw atItsRow(card, error);
    }
  },
  async fork(form) {
    const changed = [...form.querySelectorAll("textarea")].filter(isChanged);
    if (changed.length > 1) throw new Error("Change one call at a time.");
    const [field] = changed;
    const body = JSON.stringify({ at: Number(form.dataset.at), call_id: field?.dataset.call || undefined });
    if (!field) return visit(await send(form, body));
    const value = field.name === "arguments" ? validJson("That", field) : JSON.stringify(field.value);
    return visit(await send(form, `${body.slice(0, -1)}, "${field.name}": ${value}}`));
  },
};

async function act(form, choice) {
  if (form.ariaBusy || form.matches(".settled")) return;
  const problem = form.querySelector(".problem");
  form.ariaBusy = "true";
  problem.textContent = "";
  try {
    await actions[form.dataset.action](form, choice);
    const refreshed = refreshAfterChange();
    if (!form.matches(".composer")) await refreshed; // The next message need not wait.
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.action) return;
  event.preventDefault();
  act(event.target, event.submitter?.value || undefined);
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".decision button[type=button][value]");
  if (button) act(button.form, button.value);
});
