// Holds one stock client, as a browser's tab would. Each line of input is a command, answered by a line of output.
//
// node page.mjs FRONTEND SERVER THREAD loads pages/FRONTEND.mjs, whose `open` gets the server's URL, the thread's id,
// the tab's `storage` and the app's own `tools`. It does what the manual tells an app to do on load, and returns:
//   send(text), approve(), stop(), regenerate(): what the user does. They are not waited for.
//   state(): { messages: [[role, text]], calls: [{ name, arguments, result }], questions, busy, error, raw },
//            from the client's own state. `raw` is all that the client holds or was told.
//   close(): the tab goes away, without a word to the server.
import { createInterface } from "node:readline";

const warnings = [];
console.log = console.info = console.error = () => {};
console.warn = (...words) => warnings.push(words.join(" "));
process.env.COPILOTKIT_TELEMETRY_DISABLED = "true";
process.env.LANGSMITH_TRACING = process.env.LANGCHAIN_TRACING_V2 = "false";

// A reload cuts the old page's connections, and none of its code hears of that or asks again.
const realFetch = fetch;
const never = new Promise(() => {});
let tab = new AbortController();
globalThis.fetch = async (url, options = {}) => {
  const gone = tab.signal;
  const signals = [gone, options.signal ?? url.signal].filter(Boolean);
  const unlessGone = (error) => (gone.aborted ? never : Promise.reject(error));
  const response = await realFetch(url, { ...options, signal: AbortSignal.any(signals) }).catch(unlessGone);
  if (!response.body) return response;
  const reader = response.body.getReader();
  const body = new ReadableStream({
    async pull(out) {
      const { done, value } = await reader.read().catch(unlessGone);
      done ? out.close() : out.enqueue(value);
    },
    cancel: (why) => reader.cancel(why),
  });
  return new Response(body, response);
};

const [frontend, server, thread] = process.argv.slice(2);
const { open } = await import(`./pages/${frontend}.mjs`);
const ran = [];
const tool = (name, result) => (input) => (ran.push([name, input]), result);
const given = { server, thread, storage: new Map(), tools: { look: tool("look", "seven"), pay: tool("pay", "paid") } };
let page = await open(given);
let thrown = null;
process.on("unhandledRejection", (error) => (thrown = String(error?.stack ?? error)));

for await (const line of createInterface({ input: process.stdin })) {
  const [command, ...words] = JSON.parse(line);
  if (command === "reload") {
    tab.abort();
    await page.close?.();
    tab = new AbortController();
    page = await open(given);
  } else if (command !== "state") {
    Promise.resolve().then(() => page[command](...words));
  }
  await new Promise((resolve) => setTimeout(resolve, command === "state" ? 0 : 10));
  process.stdout.write(JSON.stringify({ ...page.state(), ran, thrown, warnings }) + "\n");
}
