// What this browser keeps for the signed-in user, such as drafts. Signing out removes it all.

const PREFIX = `thinkact:${document.body.dataset.user ?? ""}:`;

// Storage can be full or turned off. The page then works on, and keeps nothing across a reload.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function load(name) {
  return withStorage((storage) => JSON.parse(storage.getItem(PREFIX + name)));
}

// Null removes the entry.
export function save(name, value) {
  withStorage((storage) => {
    if (value === null) storage.removeItem(PREFIX + name);
    else storage.setItem(PREFIX + name, JSON.stringify(value));
  });
}

document.addEventListener("submit", ({ target }) => {
  if (!target.matches("[action='/logout']")) return;
  withStorage((storage) => {
    for (const name of Object.keys(storage)) if (name.startsWith(PREFIX)) storage.removeItem(name);
  });
});
