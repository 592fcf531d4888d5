// The card of one waiting call. Its mode is "deciding", "editing", "rejecting" or "responding".

import { editedArguments, validJson } from "./arguments.js";

export function setMode(card, mode) {
  card.dataset.mode = mode;
  for (const part of card.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.includes(mode);
}

// The request's body. It names the question that is shown, and so can decide no other.
export function cardDecision(card, choice) {
  const type = choice === "respondWithJson" ? "respond" : choice;
  const reason = (type === "reject" && card.elements.reason.value) || undefined;
  let decision = JSON.stringify({ type, reason, question: card.dataset.question });
  if (type === "edit") decision = `${decision.slice(0, -1)}, "arguments": ${editedArguments(card)}}`;
  if (type === "respond") {
    const { answer } = card.elements;
    if (!answer.value) throw new Error("Write an answer first.");
    const value = choice === "respond" ? JSON.stringify(answer.value) : validJson("The answer", answer);
    decision = `${decision.slice(0, -1)}, "value": ${value}}`;
  }
  return `{"decisions": {${JSON.stringify(card.dataset.call)}: ${decision}}}`;
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".decision [data-show]") || target.form.ariaBusy) return;
  const [card, mode] = [target.form, target.dataset.show];
  setMode(card, mode);
  card.querySelector(".problem").textContent = "";
  // Back in the first mode, the focus must not land on Approve, one key press from sending.
  const first = mode === "deciding" ? "[data-show]" : ":is(input, textarea)";
  card.querySelector(`[data-in]:not([hidden]) ${first}`).focus();
});
