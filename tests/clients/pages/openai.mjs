// A chat app on the `openai` SDK. It keeps the conversation itself, and sends all of it each time.
import OpenAI from "openai";

const ASK = { type: "function", function: { name: "ask_user" } };

export function open({ server, thread, storage, tools }) {
  const client = new OpenAI({
    baseURL: `${server}/agents/default/openai/v1`,
    apiKey: "unused",
    defaultHeaders: { "X-Thread-Id": thread },
  });
  if (!storage.has("messages")) storage.set("messages", []);
  const messages = storage.get("messages");
  const heard = [];
  let stream, error = null, busy = false;

  const questions = () => (messages.at(-1)?.tool_calls ?? []).filter((call) => call.function.name === "ask_user");
  const reply = (call, content) => messages.push({ role: "tool", tool_call_id: call.id, content });

  async function run() {
    [error, busy] = [null, true];
    stream = client.chat.completions.stream({ model: "any", messages: [...messages], tools: [ASK] });
    const answer = { role: "assistant", content: "" };
    messages.push(answer);
    stream.on("content", (delta) => (answer.content += delta)).on("chunk", (chunk) => heard.push(chunk));
    try {
      answer.tool_calls = (await stream.finalMessage()).tool_calls;
      const calls = questions().length ? [] : (answer.tool_calls ?? []);
      for (const call of calls) reply(call, tools[call.function.name](JSON.parse(call.function.arguments)));
      if (calls.length) await run();
    } catch (thrown) {
      if (!(thrown instanceof OpenAI.APIUserAbortError)) error = thrown.message;
    }
    busy = false;
  }

  return {
    send: (content) => (messages.push({ role: "user", content }), run()),
    approve: () => (questions().forEach((call) => reply(call, '{"approved": true}')), run()),
    stop: () => stream.abort(),
    regenerate: () => (messages.splice(messages.findLastIndex((m) => m.role === "user") + 1), run()),
    state: () => ({
      messages: messages.filter((m) => m.role !== "tool" && m.content).map((m) => [m.role, m.content]),
      calls: null,
      questions: questions().length,
      busy,
      error,
      raw: heard,
    }),
  };
}
