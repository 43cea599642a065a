// Gives each response body, one JSON string a line, to each version of the AI SDK's chat, and prints what it then holds.
import { createInterface } from "node:readline";
import { joined, plainChat, shown } from "./ui_messages.mjs";

for await (const line of createInterface({ input: process.stdin })) {
  const held = {};
  for (const version of ["ai5", "ai6", "ai"]) {
    const ai = await import(version);
    const toRun = [];
    const transport = new ai.DefaultChatTransport({ fetch: async () => new Response(JSON.parse(line)) });
    const chat = plainChat(ai, { transport, onToolCall: ({ toolCall }) => void toRun.push(toolCall.toolCallId) });
    await chat.sendMessage({ text: "hi" });
    const { parts } = chat.messages[1];
    const [text, reasoning] = [joined(parts, "text"), joined(parts, "reasoning")];
    held[version] = { text, reasoning, calls: shown(chat.messages).calls, toRun, error: chat.error?.message ?? null };
  }
  console.log(JSON.stringify(held));
}
