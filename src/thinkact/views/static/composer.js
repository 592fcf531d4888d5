// The box for a message. Text leaves it only once the server has accepted that text.

import { addToDraft, draftOf, saveTexts } from "./drafts.js";
import { request, send, visit } from "./requests.js";

const composer = document.querySelector(".composer");
const box = composer?.elements.message;
// A message rejects only these. A card that comes while it is being typed may go unread.
let callsShownBeforeTyping = composer && draftOf(composer).shown;

function noteShownCalls() {
  if (!box.value) callsShownBeforeTyping = null;
  if (!box.value || callsShownBeforeTyping) return;
  const shown = document.querySelectorAll("[data-question][data-call]:not([data-decided], [data-decided] *)");
  callsShownBeforeTyping = [...shown].map((call) => call.dataset.call);
  addToDraft(composer, { shown: callsShownBeforeTyping });
}

async function sendTyped(rejects) {
  const message = box.value;
  const run = await send(composer, JSON.stringify({ message, rejects }));
  // More may have been typed meanwhile.
  if (box.value.startsWith(message)) box.setRangeText("", 0, message.length, "preserve");
  callsShownBeforeTyping = null;
  saveTexts(composer);
  noteShownCalls();
  return run;
}

export const startThread = async () => visit(await sendTyped());
export const sendMessage = () => sendTyped(callsShownBeforeTyping ?? []);

// Cancelling drops the queued messages, so they go back into the box first.
export async function cancelRun(form) {
  const { queued = [] } = await request(form.dataset.url.replace(/\/cancel$/, ""));
  const missing = queued.filter((text) => !`\n\n${box.value}\n\n`.includes(`\n\n${text}\n\n`));
  if (missing.length) {
    box.value = [...missing, box.value].filter(Boolean).join("\n\n");
    saveTexts(composer);
    noteShownCalls();
  }
  await send(form);
}

box?.addEventListener("input", noteShownCalls);
box?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) composer.requestSubmit();
});
