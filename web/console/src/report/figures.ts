import { visible } from "../parts/exact";
import type { Figure, FigureName } from "./types";

const short = (digits: number, options?: Intl.NumberFormatOptions) =>
  new Intl.NumberFormat(undefined, { maximumSignificantDigits: digits, ...options }).format;

export const whole = new Intl.NumberFormat().format;
export const amount = (value: number) => (value >= 1000 ? whole(Math.round(value)) : short(3)(value));
export const time = (ms: number) => (ms < 1000 ? `${Math.round(ms)} ms` : `${amount(ms / 1000)} s`);
const percent = (share: number) => short(share < 0.1 ? 2 : 3, { style: "percent" })(share);

interface Look {
  title: string;
  note?: string;
  write(value: number): string;
  /** What its count is of. */
  of?: string;
  /** The runs behind it. */
  runs: string;
}

export const FIGURES: Record<FigureName, Look> = {
  runs: { title: "Runs", write: whole, runs: "All runs, newest first" },
  failures: { title: "Failures", write: percent, runs: "Runs that failed, newest first" },
  firstToken: { title: "Time to first token", note: "median", write: time, runs: "Slowest first" },
  firstTokenP95: { title: "Slow first tokens", note: "95th percentile", write: time, runs: "Slowest first" },
  tokensPerSecond: { title: "Tokens a second", note: "median", write: amount, runs: "Slowest first" },
  feedback: { title: "Good feedback", write: percent, of: "scores", runs: "Runs with feedback, bad first" },
  toolFailures: { title: "Tool failures", write: percent, of: "results", runs: "Runs in which a call failed" },
  retries: { title: "Retries", note: "on the same backend", write: percent, runs: "Runs with a retry" },
  fallbacks: { title: "Fallbacks", note: "to another backend", write: percent, runs: "Runs that it handed on" },
  cancellations: { title: "Cancellations", write: percent, runs: "Runs that were stopped" },
  inputTokens: { title: "Input tokens", note: "a run", write: amount, runs: "Largest first" },
  outputTokens: { title: "Output tokens", note: "a run", write: amount, runs: "Largest first" },
  cost: { title: "Cost", note: "a run", write: amount, runs: "Dearest first" },
};

export const NAMES = Object.keys(FIGURES) as FigureName[];

export const figureNamed = (name?: string) => NAMES.find((each) => each === name);
export const shown = (name: string) => visible(name) || "(unnamed)";
export const counted = (count: number, things: string) =>
  `${whole(count)} ${count === 1 ? things.slice(0, -1) : things}`;

export function interval(name: FigureName, { low, high }: Figure): string {
  const { write } = FIGURES[name];
  if (low === null) return high === null ? "too few to bound" : `at most ${write(high)}`;
  return high === null ? `at least ${write(low)}` : `${write(low)} to ${write(high)}`;
}

/** A round number for the end of an axis. An interval is cut at `room` times the highest value. */
export function ceiling(name: FigureName, figures: Figure[], room = Infinity): number {
  const values = Math.max(0, ...figures.map(({ value }) => value ?? 0));
  const highs = Math.max(0, ...figures.map(({ value, high }) => high ?? value ?? 0));
  const least = FIGURES[name].write === percent ? 0.04 : 0; // or next to nothing would fill the axis
  const most = Math.max(least, values ? Math.min(highs, room * values) : highs) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((each) => each * unit >= most * 0.999_999)!;
}

/** From 0 to 100, along that axis. */
export function extent({ value, low, high }: Figure, end: number) {
  const place = (each: number) => Math.min(100, (100 * each) / end);
  return { at: place(value ?? 0), from: place(low ?? 0), to: place(high ?? end) };
}
