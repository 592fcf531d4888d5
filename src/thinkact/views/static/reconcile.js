// Brings a region of the page in line with what the server drew, and changes as little as it can.
//
// Parts that were drawn the same stay as they are, with their focus and what was typed. The cards
// of calls, and the groups that hold them, also keep their order, and stay when they no longer wait.

import { callsOf, reopen, settle } from "./settled.js";

const drawnAs = new WeakMap();

const isGroup = (part) => part.matches("[data-group]");
const isCard = (part) => part.matches("[data-outcomes]");
const keepsItsPlace = (part) => isGroup(part) || isCard(part);
const identityOf = (part) => (isGroup(part) ? `group ${part.dataset.group}` : part.outerHTML);

function remember(part) {
  drawnAs.set(part, identityOf(part));
  if (isGroup(part)) [...part.children].forEach(remember);
}

function take(parts, test) {
  const at = parts.findIndex((part) => !part.matches("[data-decided]") && test(part));
  return at < 0 ? null : parts.splice(at, 1)[0];
}

function reuse(old, fresh) {
  const identity = identityOf(fresh);
  const same = take(old, (part) => drawnAs.get(part) === identity);
  if (!same) remember(fresh);
  else if (isGroup(same)) reconcile(same, [...fresh.children]);
  else if (isCard(same)) reopen(same);
  return same ?? fresh;
}

// The card that `fresh` is a new version of, as when a table has lost a row.
function takeEarlierVersion(old, fresh) {
  const calls = new Set(callsOf(fresh));
  return take(old, (part) => isCard(part) && !part.ariaBusy && callsOf(part).some((call) => calls.has(call)));
}

function staysSettled(part) {
  if (isCard(part)) settle(part);
  else if (isGroup(part)) for (const card of part.querySelectorAll("[data-outcomes]")) settle(card);
  return keepsItsPlace(part) && (isCard(part) || Boolean(part.querySelector("[data-outcomes]")));
}

export function reconcile(parent, freshParts) {
  const before = [...parent.children];
  const old = [...before];
  const ranks = new Map(before.map((part, at) => [part, at]));
  const drawn = freshParts.map((fresh) => reuse(old, fresh));
  const scrollTops = new Map();
  for (const card of drawn.filter((part) => isCard(part) && !ranks.has(part))) {
    const earlier = takeEarlierVersion(old, card);
    if (!earlier) continue;
    ranks.set(card, ranks.get(earlier));
    card.querySelector(".problem").textContent = earlier.querySelector(".problem").textContent;
    scrollTops.set(card.querySelector(".rows"), earlier.querySelector(".rows")?.scrollTop ?? 0);
  }

  const rankOf = (part) => ranks.get(part) ?? before.length;
  const placed = [...drawn.filter(keepsItsPlace), ...old.filter(staysSettled)].sort((a, b) => rankOf(a) - rankOf(b));
  const wanted = drawn.filter((part) => !keepsItsPlace(part));
  const first = drawn.findIndex(keepsItsPlace);
  wanted.splice(first < 0 ? before.findIndex(keepsItsPlace) : first, 0, ...placed);

  const leaving = new Set(before);
  for (const part of wanted) leaving.delete(part);
  const unfolded = [...leaving].flatMap((part) => [...part.querySelectorAll("details[id][open]:not([data-short])")]);
  for (const part of leaving) part.remove();
  wanted.forEach((part, at) => {
    if (parent.children[at] !== part) parent.insertBefore(part, parent.children[at] ?? null);
  });
  for (const { id } of unfolded) document.getElementById(id)?.setAttribute("open", "");
  for (const [rows, top] of scrollTops) if (rows) rows.scrollTop = top;
}

for (const part of document.querySelectorAll("[data-live] > *")) remember(part);
