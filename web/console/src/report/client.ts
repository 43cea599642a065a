import { useEffect, useState } from "react";
import { SseAdapter } from "runwire";

export type Query = Record<string, string | undefined>;
type Got<T> = { answer?: T; error?: Error };

/** The report's routes are for operators, so the public client leaves them out. */
export class ReportClient extends SseAdapter {
  read<T>(path: string, query: Query, signal?: AbortSignal): Promise<T> {
    return this.json(path, { query, signal });
  }
}

/** Never the answer to another query. A new `version` asks again, and keeps the old answer meanwhile. */
export function useAnswer<T>(client: ReportClient, path: string, query: Query, version = 0): Got<T> {
  const key = JSON.stringify(query);
  const [got, setGot] = useState<Got<T> & { key: string }>();
  useEffect(() => {
    const stop = new AbortController();
    client.read<T>(path, JSON.parse(key), stop.signal).then(
      (answer) => stop.signal.aborted || setGot({ key, answer }),
      (error) => stop.signal.aborted || setGot({ key, error }),
    );
    return () => stop.abort();
  }, [client, path, key, version]);
  return got?.key === key ? got : {};
}
