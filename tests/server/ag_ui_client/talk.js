// Takes turns with the server through the protocol's own client, which checks every event.
// A turn is a user's message, or the answer to the interrupt that is open.

import { HttpAgent } from "@ag-ui/client";

const [url, threadId, turns] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId });
let interrupts = [];

for (const turn of JSON.parse(turns)) {
  const events = [];
  const isMessage = typeof turn === "string";
  if (isMessage) agent.addMessage({ id: `user-${agent.messages.length}`, role: "user", content: turn });
  const resume = isMessage ? undefined : [{ interruptId: interrupts[0].id, ...turn }];
  await agent.runAgent({ resume }, { onEvent: ({ event }) => void events.push(event) });
  interrupts = events.at(-1).outcome?.interrupts ?? [];
  console.log(JSON.stringify({ events, messages: agent.messages }));
}
