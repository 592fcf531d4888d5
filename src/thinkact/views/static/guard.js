// Keeps a click or a key that was meant for one thing from acting on another.
// A button that decides is inert for a moment after it has appeared or moved.

const GUARDED = ".decision button[value], #standing button:not([data-show], [data-do], [data-at-once])";
const INERT_MILLISECONDS = 600;
// It came to the pointer, and not the pointer to it. This outlasts the slowest double click.
const UNDER_POINTER_MILLISECONDS = 3000;
const JITTER_PIXELS = 12;
const IGNORED = "Nothing was done: this button had only just appeared or moved. Wait until it is bright, and press it again.";
const NOTICE_MILLISECONDS = 5000;

const holds = new Map();
let places = new Map();
let pointer = null;
let pressed = null;
let timer;
let noticeTimer;

function isUnderPointer(button) {
  const { left, right, top, bottom } = button.getBoundingClientRect();
  const near = (at, from, to) => at > from - JITTER_PIXELS && at < to + JITTER_PIXELS;
  return Boolean(pointer) && near(pointer.x, left, right) && near(pointer.y, top, bottom);
}

function hold(button, isNew) {
  const now = performance.now();
  holds.set(button, {
    until: now + INERT_MILLISECONDS,
    untilPointerMoves: isUnderPointer(button) ? now + UNDER_POINTER_MILLISECONDS : 0,
    isNew: isNew || holds.get(button)?.isNew,
  });
  button.ariaDisabled = "true";
}

function releaseDue() {
  clearTimeout(timer);
  for (const [button, { until, untilPointerMoves }] of holds) {
    if (performance.now() < Math.max(until, untilPointerMoves)) continue;
    holds.delete(button);
    button.ariaDisabled = null;
  }
  if (holds.size) timer = setTimeout(releaseDue, 50);
}

// Places are on the page and not on the screen, so that a person's own scrolling moves nothing.
function holdMoved({ all = false } = {}) {
  const before = places;
  places = new Map();
  for (const button of document.querySelectorAll(GUARDED)) {
    const { x, y, width } = button.getBoundingClientRect();
    if (!width) continue;
    const [place, old] = [{ x: x + scrollX, y: y + scrollY }, before.get(button)];
    places.set(button, place);
    if (all || !old || Math.hypot(place.x - old.x, place.y - old.y) > 2) hold(button, !all && !old);
  }
  releaseDue();
}

function followPointer({ clientX: x, clientY: y }) {
  if (pointer && Math.hypot(x - pointer.x, y - pointer.y) <= JITTER_PIXELS) return;
  pointer = { x, y };
  for (const held of holds.values()) held.untilPointerMoves = 0;
}

function isAccidental(click, button) {
  if (click.detail > 1) return true;
  if (!button.matches(GUARDED)) return false;
  // The keyboard's focus stays with a button that moves.
  return click.detail ? holds.has(button) || pressed !== button : Boolean(holds.get(button)?.isNew);
}

// It lies over the page, since a notice that took room would move the buttons again.
function sayIgnored(button) {
  const notice = document.getElementById("ignored");
  clearTimeout(noticeTimer);
  notice.textContent = button ? IGNORED : "";
  if (!button) return;
  const { left, top } = button.getBoundingClientRect();
  notice.style.left = `${Math.min(left, document.body.clientWidth - notice.offsetWidth - 8) + scrollX}px`;
  notice.style.top = `${top - notice.offsetHeight - 6 + scrollY}px`;
  noticeTimer = setTimeout(sayIgnored, NOTICE_MILLISECONDS);
}

addEventListener("pointermove", followPointer);
addEventListener("pointerdown", (event) => {
  followPointer(event);
  holdMoved();
  const button = event.target.closest(GUARDED);
  const held = holds.get(button);
  if (held) held.until = performance.now() + INERT_MILLISECONDS; // Or clicking on and on would get through.
  pressed = held ? null : button;
}, true);

addEventListener("click", (event) => {
  const button = event.target.closest("form[data-action] button");
  if (!button) return;
  if (!isAccidental(event, button)) return sayIgnored(null);
  event.preventDefault();
  event.stopPropagation();
  // A double click whose first half has acted needs no word.
  if (button.matches(GUARDED) && !button.form.ariaBusy && (holds.has(button) || pressed !== button)) sayIgnored(button);
}, true);

addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
}, true);

const changes = { subtree: true, childList: true, attributeFilter: ["hidden", "class", "open"] };
new MutationObserver(() => holdMoved()).observe(document.body, changes);
new ResizeObserver(() => holdMoved()).observe(document.body);
for (const name of ["scrolledbypage", "visibilitychange"]) document.addEventListener(name, () => holdMoved({ all: true }));
holdMoved({ all: true });
document.documentElement.classList.add("guarded");
