// One unmodified HttpAgent, as a page would hold it. Each line of input is a command, answered by a line of output.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

const [url, threadId] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId });
let parentRunId;
agent.use((input, next) => next.run({ ...input, parentRunId }));

for await (const line of createInterface({ input: process.stdin })) {
  const { messages, state, add = [], parameters = {}, stopAfter } = JSON.parse(line);
  parentRunId = parameters.parentRunId;
  if (messages) agent.setMessages(messages);
  if (state) [agent.state, agent.pendingInterrupts] = [state, []];
  agent.addMessages(add);
  const seen = { types: [], heard: [], ending: null, thrown: null };
  let deltas = 0;
  try {
    await agent.runAgent(parameters, {
      onEvent({ event }) {
        seen.types.push(event.type);
        if (/^(CUSTOM|STEP|SUBAGENT|RUN_STARTED)/.test(event.type)) seen.heard.push(event);
        if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") seen.ending = event;
        if (event.delta && ++deltas === stopAfter) agent.abortRun();
      },
    });
  } catch (error) {
    seen.thrown = String(error);
  }
  const answer = { ...seen, messages: agent.messages, state: agent.state, warnings: warnings.splice(0) };
  process.stdout.write(JSON.stringify(answer) + "\n");
}
