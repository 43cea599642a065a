// Made from the Python model by generate_types.py. Do not edit.

export interface RunStarted {
  type: "run.started";
  agent?: string;
  backend?: string;
  parentRunId?: string;
  retryOf?: string;
  fromMessageId?: string;
  fromSeq?: number;
  discarded?: string[];
  keptTurns?: number;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface Usage {
  input?: number;
  output?: number;
  cached?: number;
  reasoning?: number;
}

export interface RunRetrying {
  type: "run.retrying";
  attempt: number;
  backend?: string;
  reason?: string;
  discarded?: string[];
  usage?: Usage;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface RunError {
  code: string;
  message: string;
  retryable: boolean;
}

export interface RunFinished {
  type: "run.finished";
  status: "cancelled" | "complete" | "failed" | "interrupted";
  finish?: "cancelled" | "content_filter" | "error" | "interrupt" | "length" | "other" | "stop" | "tool_calls";
  usage?: Usage;
  error?: RunError;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface SubagentStarted {
  type: "subagent.started";
  name: string;
  toolCallId?: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface SubagentFinished {
  type: "subagent.finished";
  status: "cancelled" | "complete" | "failed" | "interrupted";
  error?: RunError;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface StepStarted {
  type: "step.started";
  name: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface StepFinished {
  type: "step.finished";
  name: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface InterruptRaised {
  type: "interrupt.raised";
  interruptId: string;
  kind: string;
  toolCallId?: string;
  schema?: Record<string, unknown>;
  message?: string;
  data?: unknown;
  expiresAt?: number;
  editable?: boolean;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface InterruptResolved {
  type: "interrupt.resolved";
  interruptId: string;
  answer?: unknown;
  by?: string;
  unanswered?: boolean;
  expired?: boolean;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface Sharing {
  users: string[];
  tenant: boolean;
}

export interface ThreadUpdated {
  type: "thread.updated";
  title?: string;
  metadata?: Record<string, unknown>;
  sharing?: Sharing;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "lifecycle";
  namespace: string[];
}

export interface MessageStarted {
  type: "message.started";
  messageId: string;
  role: "assistant" | "tool" | "user";
  parentMessageId?: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "messages";
  namespace: string[];
}

export interface MessageFinished {
  type: "message.finished";
  messageId: string;
  status: "cancelled" | "complete" | "failed";
  discarded?: boolean;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "messages";
  namespace: string[];
}

export interface Pointer {
  hash: string;
  size: number;
  preview: string;
  mediaType: string;
  encoding: "base64" | "json" | "text" | "url";
  prefix?: string;
}

export interface BlockStarted {
  type: "block.started";
  blockId: string;
  messageId: string;
  kind: "data" | "file" | "image" | "reasoning" | "source" | "status" | "text" | "toolCall" | "toolResult" | "ui";
  toolCallId?: string;
  name?: string;
  url?: string;
  mediaType?: string;
  title?: string;
  quote?: string;
  data?: unknown;
  refusal?: boolean;
  payload?: Pointer;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "messages";
  namespace: string[];
}

export interface BlockDelta {
  type: "block.delta";
  blockId: string;
  delta: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "messages";
  namespace: string[];
}

export interface BlockFinished {
  type: "block.finished";
  blockId: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "messages";
  namespace: string[];
}

export interface ToolStarted {
  type: "tool.started";
  toolCallId: string;
  name: string;
  messageId?: string;
  executor?: "agent" | "client" | "provider";
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "tools";
  namespace: string[];
}

export interface ToolDelta {
  type: "tool.delta";
  toolCallId: string;
  delta: string;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "tools";
  namespace: string[];
}

export interface ToolReady {
  type: "tool.ready";
  toolCallId: string;
  arguments: unknown;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "tools";
  namespace: string[];
}

export interface ToolRunning {
  type: "tool.running";
  toolCallId: string;
  progress?: unknown;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "tools";
  namespace: string[];
}

export interface ToolFinished {
  type: "tool.finished";
  toolCallId: string;
  status: "cancelled" | "denied" | "failure" | "success";
  result?: unknown;
  messageId?: string;
  payload?: Pointer;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "tools";
  namespace: string[];
}

export interface StatePatched {
  type: "state.patched";
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "updates";
  namespace: string[];
  patch: Record<string, unknown>[];
}

export interface StateSnapshot {
  type: "state.snapshot";
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "values";
  namespace: string[];
  state: unknown;
}

export interface Custom {
  type: "custom";
  data: unknown;
  id?: string;
  transient?: boolean;
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: string;
  namespace: string[];
}

export interface FeedbackGiven {
  type: "feedback.given";
  seq?: number;
  time: number;
  threadId: string;
  runId: string;
  channel: "feedback";
  namespace: string[];
  messageId: string;
  score: -1 | 1 | null;
  comment?: string;
  tags?: string[];
  backend?: string;
  by?: string;
}

export type RunEvent =
  | RunStarted
  | RunRetrying
  | RunFinished
  | SubagentStarted
  | SubagentFinished
  | StepStarted
  | StepFinished
  | InterruptRaised
  | InterruptResolved
  | ThreadUpdated
  | MessageStarted
  | MessageFinished
  | BlockStarted
  | BlockDelta
  | BlockFinished
  | ToolStarted
  | ToolDelta
  | ToolReady
  | ToolRunning
  | ToolFinished
  | StatePatched
  | StateSnapshot
  | Custom
  | FeedbackGiven;

export interface TextInput {
  kind: "text";
  text: string;
}

export interface ImageInput {
  kind: "image";
  url: string;
  mediaType?: string;
  name?: string;
}

export interface FileInput {
  kind: "file";
  url: string;
  mediaType?: string;
  name?: string;
}

export interface ToolResult {
  kind: "toolResult";
  toolCallId: string;
  result?: unknown;
  status?: "denied" | "failure" | "success";
}

export interface Action {
  kind: "action";
  name: string;
  surfaceId: string;
  sourceComponentId?: string;
  timestamp?: string;
  context?: Record<string, unknown>;
}

export type InputBlock =
  | TextInput
  | ImageInput
  | FileInput
  | ToolResult
  | Action;

export interface Block {
  id: string;
  kind: "data" | "file" | "image" | "reasoning" | "source" | "status" | "text" | "toolCall" | "toolResult" | "ui";
  text?: string;
  toolCallId?: string;
  name?: string;
  url?: string;
  mediaType?: string;
  title?: string;
  quote?: string;
  data?: unknown;
  payload?: Pointer;
  refusal?: boolean;
  open?: boolean;
}

export interface Feedback {
  score: number;
  comment?: string;
  tags?: string[];
}

export interface Message {
  id: string;
  seq: number;
  role: "assistant" | "tool" | "user";
  status: "generating" | "cancelled" | "complete" | "failed";
  parentMessageId: string | null;
  runId: string;
  namespace: string[];
  blocks: Block[];
  feedback?: Feedback;
}

export interface ToolCall {
  id: string;
  seq: number;
  name: string;
  executor: "agent" | "client" | "provider";
  status: "ready" | "running" | "started" | "cancelled" | "denied" | "failure" | "success";
  messageId: string | null;
  runId: string;
  namespace: string[];
  argumentsText: string;
  arguments?: unknown;
  partialArguments?: unknown;
  progress?: unknown;
  result?: unknown;
  payload?: Pointer;
  resultMessageId?: string;
}

export interface Subagent {
  namespace: string[];
  name: string;
  status: "running" | "cancelled" | "complete" | "failed" | "interrupted";
  toolCallId?: string;
  state?: unknown;
  error?: RunError;
  seq?: number;
}

export interface Interrupt {
  id: string;
  kind: string;
  seq: number;
  status: "open" | "resolved" | "unanswered";
  runId: string;
  namespace: string[];
  toolCallId?: string;
  schema?: Record<string, unknown>;
  message?: string;
  data?: unknown;
  expiresAt?: number;
  expired?: boolean;
  editable?: boolean;
  answer?: unknown;
  by?: string;
}

export interface CustomData {
  name: string;
  seq: number;
  namespace: string[];
  data: unknown;
  id?: string;
}

export interface Surface {
  catalogId: string;
  components: Record<string, Record<string, unknown>>;
  data: unknown;
  theme?: unknown;
  sendDataModel?: boolean;
}

export interface Run {
  id: string;
  seq: number;
  status: "running" | "cancelled" | "complete" | "failed" | "interrupted";
  agent: string | null;
  backend: string | null;
  parentRunId: string | null;
  startedAt: number;
  retryOf?: string;
  keptTurns?: number;
  variants?: string[];
  finishedAt?: number;
  finish?: "cancelled" | "content_filter" | "error" | "interrupt" | "length" | "other" | "stop" | "tool_calls";
  usage?: Usage;
  error?: RunError;
}

export interface View {
  seq: number;
  messages: Message[];
  toolCalls: ToolCall[];
  state: unknown;
  subagents: Subagent[];
  interrupts: Interrupt[];
  custom: CustomData[];
  surfaces: Record<string, Surface>;
  runs: Run[];
  before: number | null;
  title: string | null;
  metadata: Record<string, unknown>;
  readOnly: boolean;
}

export interface Person {
  tenant: string | null;
  user: string | null;
}

export interface ThreadSummary {
  id: string;
  agent: string | null;
  runId: string | null;
  status: string;
  createdAt: number;
  updatedAt: number;
  seq?: number;
  title?: string;
  metadata?: Record<string, unknown>;
  openQuestions?: number;
  sharing?: Sharing;
  ownedBy?: Person;
}

export interface ThreadList {
  threads: ThreadSummary[];
  cursor: string | null;
}

export interface Variant {
  run: Run;
  latestRunId: string;
}
