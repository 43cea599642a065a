import { approval, connectionTo, createElement, headless, mount, plain, shown, textOf } from "./langchain.mjs";

const { useChannel, useMessageMetadata, useMessages, useStream } = await import("@langchain/react");

const PATIENCE_MS = 5000; // for a subagent's messages, which the hook fetches only once it knows of the subagent

export function open({ server, thread, tools }) {
  const own = headless(tools);
  const connection = connectionTo(server);
  const said = {};
  const seenAt = {};
  const begun = new Set();
  let stream, last, events, hasSent;

  function Subagent({ of, namespace }) {
    said[namespace] = useMessages(of, { namespace }).map(textOf);
    return null;
  }

  const close = mount(() => {
    stream = useStream({ ...connection, threadId: thread, tools: own });
    last = useMessageMetadata(stream, stream.messages.findLast((message) => message.type === "ai")?.id);
    events = useChannel(stream, ["custom", "tools"]).map((event) => event.params.data);
    return below().map((namespace) => createElement(Subagent, { key: namespace.join(), of: stream, namespace }));
  });

  // The hook lists no subagent that a tool other than `task` began.
  function called() {
    return [...begun, ...stream.messages.flatMap(({ artifact }) => artifact?.checkpoint_ns ?? [])];
  }

  function below() {
    const listed = [...stream.subagents.values(), ...stream.subgraphs.values()].map(({ namespace }) => namespace.join("|"));
    return [...new Set([...listed, ...(stream.isLoading ? [] : called())])].map((place) => place.split("|"));
  }

  const isAwaited = (place) => !said[place]?.length && Date.now() - (seenAt[place] ??= Date.now()) < PATIENCE_MS;
  const note = ({ params }) => params.data.cause && begun.add(params.namespace.join("|"));

  function submit(input, options) {
    hasSent = true;
    stream.getThread()?.onEvent(note);
    return stream.submit(input, options);
  }

  const refused = () => {}; // the hook also keeps it as its error
  return {
    close,
    submit,
    send: (content) => submit({ messages: [{ type: "human", content }] }),
    resume: (reply, interruptId = stream.interrupt.id) => stream.respond(reply, { interruptId }).catch(refused),
    approve: () => stream.respondAll(Object.fromEntries(stream.interrupts.map((i) => [i.id, approval(i)]))),
    async stop() {
      const [run] = await stream.client.runs.list(stream.threadId, { limit: 1 });
      if (run) await stream.client.runs.cancel(stream.threadId, run.run_id);
    },
    async regenerate() {
      while (!last?.parentCheckpointId) await new Promise((resolve) => setTimeout(resolve, 10)); // a disabled button
      return submit(null, { forkFrom: last.parentCheckpointId });
    },
    edit(old, content) {
      const { id } = stream.messages.findLast((message) => textOf(message) === old);
      return submit({ messages: [{ type: "human", id, content }] });
    },
    state: () => ({
      ...shown(stream),
      busy: stream.isLoading || stream.isThreadLoading || called().some(isAwaited),
      raw: {
        messages: stream.messages.map(plain),
        values: { ...stream.values, messages: undefined },
        interrupts: stream.interrupts,
        subagents: below().map((namespace) => ({ namespace, said: said[namespace] ?? [] })),
        tools: stream.toolCalls.map(({ name, input, output, status, error }) => ({ name, input, output, status, error })),
        heard: hasSent ? events : [], // a page that has only loaded is told of the newest run alone, in its own time
      },
    }),
  };
}
