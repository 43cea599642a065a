import { useSyncExternalStore } from "react";

// The hash holds the route, so the console works under any prefix.
export const linkTo = (threadId?: string, runId?: string) =>
  threadId ? `#/threads/${encodeURIComponent(threadId)}${runId ? `/runs/${encodeURIComponent(runId)}` : ""}` : "#/";
export const goTo = (threadId?: string) => location.assign(linkTo(threadId));

export function linkToReport(query: Record<string, string | undefined> = {}) {
  const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return `#/report${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

function subscribe(onChange: () => void) {
  addEventListener("hashchange", onChange);
  return () => removeEventListener("hashchange", onChange);
}

export function useRoute(): { threadId?: string; runId?: string; report?: Record<string, string> } {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  const report = /^#\/report(\?.*)?$/.exec(hash);
  if (report) return { report: Object.fromEntries(new URLSearchParams(report[1])) };
  const [, threadId, runId] = /^#\/threads\/(.+?)(?:\/runs\/([^/]+))?$/.exec(hash) ?? [];
  return { threadId: decoded(threadId), runId: decoded(runId) };
}

function decoded(id?: string) {
  try {
    return id && decodeURIComponent(id);
  } catch {
    return id; // the server says what is wrong with it
  }
}
