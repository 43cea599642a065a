import {
  CopilotChat,
  CopilotChatAssistantMessage,
  CopilotChatReasoningMessage,
  CopilotKitProvider,
  useInterrupt,
} from "@copilotkit/react-core/v2";
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { z } from "zod";

const newThread = () => (localStorage.copilotkitThread = crypto.randomUUID());

function Subagent({ content }) {
  const text = content.parts.flatMap((part) => (part.kind === "text" ? part.text : [])).join("");
  return (
    <details className="aside">
      <summary>{`${content.name}: ${content.status}`}</summary>
      {text}
    </details>
  );
}

const activities = [
  { activityType: "subagent", content: z.any(), render: Subagent },
  { activityType: "status", content: z.any(), render: ({ content }) => <p className="aside">{content.text}</p> },
];

// With rehype-harden 1.1.12, CopilotKit's Markdown never redraws a paragraph that grows. A new key makes it.
const { MarkdownRenderer } = CopilotChatAssistantMessage;
const { Content } = CopilotChatReasoningMessage;
const messageView = {
  assistantMessage: { markdownRenderer: (props) => <MarkdownRenderer key={props.content} mode="static" {...props} /> },
  reasoningMessage: { contentView: (props) => <Content key={props.isStreaming} {...props} /> },
};

function Chat({ threadId }) {
  useInterrupt({
    render: ({ interrupts, resolve }) => (
      <>
        {interrupts.map(({ id, message }) => (
          <p key={id} className="question">
            {message}
            <button onClick={() => resolve({ approved: true }, id)}>Approve</button>
            <button onClick={() => resolve({ approved: false }, id)}>Refuse</button>
          </p>
        ))}
      </>
    ),
  });
  return <CopilotChat threadId={threadId} messageView={messageView} />;
}

function App() {
  const [threadId, setThreadId] = useState(() => localStorage.copilotkitThread ?? newThread());
  const [error, setError] = useState(null);
  return (
    <CopilotKitProvider
      runtimeUrl={`${location.origin}/agents/default/copilotkit`}
      renderActivityMessages={activities}
      onError={({ error }) => setError(error.message)}
      enableInspector={false}
    >
      <header>
        <button onClick={() => (setError(null), setThreadId(newThread()))}>New chat</button>
        {error && <p role="alert" onClick={() => setError(null)}>{error}</p>}
      </header>
      <main>
        <Chat threadId={threadId} />
      </main>
    </CopilotKitProvider>
  );
}

createRoot(document.getElementById("app")).render(<App />);
