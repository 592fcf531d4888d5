// Sending a form's request to the REST routes, so that a retry is never done twice.

import { addToDraft, draftOf, dropDraft, takesText } from "./drafts.js";

const UNREACHABLE = "The server cannot be reached. Try again.";
const TOO_LONG = "This is too long to send. Shorten it.";
const unanswered = new WeakMap();

// The header has the server word its errors for a person.
export async function request(url, { method = "GET", body, key } = {}) {
  const headers = { "Content-Type": "application/json", "Thinkact-Page": "1", ...(key && { "Idempotency-Key": key }) };
  const response = await fetch(url, { method, headers, body }).catch(() => null);
  const data = response?.status === 204 ? {} : await response?.json().catch(() => null);
  if (response?.ok && data) return data;
  const error = new Error(response?.status === 413 ? TOO_LONG : (data?.detail ?? UNREACHABLE));
  throw Object.assign(error, { status: response?.status, callId: data?.call_id });
}

// Sent again unchanged after a lost response, even after a reload, it has the same key.
function keyFor(form, body) {
  const content = `${form.dataset.url} ${body}`;
  const earlier = draftOf(form).request ?? unanswered.get(form);
  const key = earlier?.content === content ? earlier.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.set(form, { content, key });
  if (takesText(form)) addToDraft(form, { request: { content, key } });
  return key;
}

export async function send(form, body, method = "POST") {
  const data = await request(form.dataset.url, { method, body, key: keyFor(form, body) });
  unanswered.delete(form);
  dropDraft(form);
  return data;
}

// The same text, typed anew, is a new request.
document.addEventListener("input", ({ target }) => target.value === "" && unanswered.delete(target.form));

// It ends only if the person comes back, so that the form stays busy while the next page loads.
export function visit(run) {
  location.href = `/threads/${encodeURIComponent(run.thread)}`;
  return new Promise((resolve) => addEventListener("pageshow", resolve, { once: true }));
}
