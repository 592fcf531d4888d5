// A card whose calls no longer wait. It keeps its place and height, and says what became of them.

import { request } from "./requests.js";

const WORDS = {
  running: "In progress",
  held: "Approved, and waits for another decision",
  done: "Done",
  skipped: "Not repeated",
  failed: "Failed",
  rejected: "Rejected",
  withdrawn: "Withdrawn",
  unknown: "Outcome not known",
  waiting: "Still waits",
  stopped: "Not done, since the run ended",
  unseen: "Not waiting just now",
  closed: "No longer waits",
};
const ROW_WORDS = { done: "done", skipped: "before", failed: "failed", rejected: "left out", withdrawn: "not run", unknown: "?" };
const FINAL = ["done", "skipped", "failed", "rejected", "withdrawn", "closed"];
const MAX_DETAILS = 5;
const outcomes = new WeakMap();

// The elements that stand for one call each: a table's rows, or the card itself.
export const partsOf = (card) => (card.matches(".batch") ? [...card.querySelector("table").tBodies] : [card]);
export const callsOf = (card) => partsOf(card).map((part) => part.dataset.call);

export function settle(card) {
  if (card.matches(".settled")) return;
  card.style.minHeight = `${card.getBoundingClientRect().height}px`;
  card.classList.replace("decision", "settled");
  card.dataset.state = "running";
  card.querySelector(".outcome").textContent = `${WORDS.running}…`;
}

// While a run goes on, the server lists none of its thread's calls. Those that still wait come back.
export function reopen(card) {
  if (!card.matches(".settled")) return;
  card.style.minHeight = "";
  card.classList.replace("settled", "decision");
  delete card.dataset.state;
  card.querySelector(".outcome").textContent = "";
  for (const part of partsOf(card)) outcomes.delete(part);
}

function lock(card) {
  card.dataset.decided ??= "elsewhere";
  for (const field of card.querySelectorAll("input, textarea")) field.disabled = true;
  card.dispatchEvent(new Event("decided", { bubbles: true }));
}

export function settleDecided(card) {
  settle(card);
  card.dataset.decided = "here";
  // Where one more Enter does nothing.
  if (card.contains(document.activeElement) || document.activeElement === document.body) {
    card.querySelector(".outcome").focus({ preventScroll: true });
  }
  lock(card);
}

function describe(card, { state, text, edited }) {
  const edit = edited && (card.dataset.decided === "here" ? ", as edited" : `, as edited to ${edited}`);
  return `${WORDS[state]}${edit || ""}${text ? `: ${text}` : "."}`;
}

function describeTable(card, all) {
  const counts = new Map();
  for (const { state } of all) counts.set(state, (counts.get(state) ?? 0) + 1);
  const totals = [...counts].map(([state, count]) => `${WORDS[state]}: ${count.toLocaleString("en")}.`);
  const isNotable = ({ state, edited }) => state === "failed" || edited;
  const details = all.flatMap((outcome, at) => (isNotable(outcome) ? [[outcome, at + 1]] : []));
  details.sort(([a], [b]) => (b.state === "failed") - (a.state === "failed"));
  const lines = details.slice(0, MAX_DETAILS).map(([outcome, row]) => `Row ${row}. ${describe(card, outcome)}`);
  return [totals.join(" "), ...lines].join("\n");
}

function show(card) {
  const parts = partsOf(card);
  const all = parts.map((part) => outcomes.get(part));
  const has = (state) => all.some((outcome) => outcome.state === state);
  if (!card.dataset.decided && all.every(({ state }) => FINAL.includes(state))) lock(card);
  card.dataset.state = ["running", "failed", "unknown", "stopped", "held"].find(has) ?? all[0].state;
  const text = parts[0] === card ? describe(card, all[0]) : describeTable(card, all);
  const line = card.querySelector(".outcome");
  const whole = card.dataset.decided === "elsewhere" && !has("withdrawn") ? `Decided elsewhere. ${text}` : text;
  if (line.textContent !== whole) line.textContent = whole;
  parts.forEach((part, at) => part.querySelector(".edit")?.setAttribute("data-outcome", ROW_WORDS[all[at].state] ?? ""));
  // In a chat the steps say the rest.
  if (card.closest("#standing") && !["running", "failed"].some(has)) card.remove();
}

async function update(card) {
  const open = partsOf(card).filter((part) => !outcomes.get(part)?.isFinal);
  if (!open.length) return;
  const body = JSON.stringify({ calls: open.map((part) => part.dataset.call) });
  const found = await request(card.dataset.outcomes, { method: "POST", body }).catch(() => null);
  if (!found || !card.matches(".settled")) return;
  for (const part of open) {
    const outcome = found[part.dataset.call];
    // Asked about again, a call has a new card, and only that one may say that it was done.
    const hasNewCard = card.dataset.decided && ["waiting", "unknown"].includes(outcome.state);
    outcomes.set(part, { ...outcome, isFinal: hasNewCard || FINAL.includes(outcome.state) });
  }
  show(card);
}

export async function updateSettled() {
  for (const card of document.querySelectorAll(".settled")) await update(card);
}
