// Made from the Python model by generate_types.py. Do not edit.

export type FigureName =
  | "runs"
  | "failures"
  | "fallbacks"
  | "retries"
  | "cancellations"
  | "toolFailures"
  | "feedback"
  | "firstToken"
  | "firstTokenP95"
  | "tokensPerSecond"
  | "inputTokens"
  | "outputTokens"
  | "cost";

export interface Price {
  input: number;
  output: number;
  cached: number | null;
}

export interface Figure {
  value: number | null;
  low: number | null;
  high: number | null;
  count: number;
  total: number | null;
}

export interface BackendReport {
  backend: string;
  runs: number;
  threads: number;
  errors: Record<string, number>;
  price: Price | null;
  figures: Record<FigureName, Figure>;
}

export interface Comparison {
  backend: string;
  baseline: string;
  verdict: "better" | "mixed" | "noDifference" | "tooFew" | "worse";
  worse: FigureName[];
  better: FigureName[];
  cost: "higher" | "lower" | null;
  summary: string;
}

export interface AgentReport {
  agent: string;
  backends: BackendReport[];
  comparisons: Comparison[];
}

export interface Report {
  since: number | null;
  until: number | null;
  confidence: number;
  agents: AgentReport[];
}

export interface Point {
  value: number | null;
  low: number | null;
  high: number | null;
  count: number;
  total: number | null;
  time: number;
}

export interface Line {
  agent: string;
  backend: string;
  points: Point[];
}

export interface Course {
  since: number | null;
  until: number | null;
  step: number;
  lines: Line[];
}

export interface Person {
  tenant: string | null;
  user: string | null;
}

export interface ReportedRun {
  threadId: string;
  runId: string | null;
  agent: string;
  backend: string;
  owner: Person;
  startedAt: number;
  duration: number;
  status: string;
  error: string | null;
  fellBack: boolean;
  retries: number;
  firstToken: number | null;
  tokensPerSecond: number | null;
  inputTokens: number | null;
  outputTokens: number | null;
  toolCalls: number;
  toolFailures: number;
  goodFeedback: number;
  badFeedback: number;
  cost: number | null;
}

export interface ReportedRuns {
  runs: ReportedRun[];
  cursor: string | null;
}
