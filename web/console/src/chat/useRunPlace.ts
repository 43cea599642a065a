import { useEffect, useState } from "react";
import { useThread } from "runwire/react";

/** Loads the branch and the pages that hold a run, and then gives its `seq`. */
export function useRunPlace(runId?: string): number | undefined {
  const { runs, loading, hasOlder, loadOlder, showVariant, error } = useThread();
  const [found, setFound] = useState<{ runId: string; seq?: number }>();
  const isLooking = !!found && found.runId === runId && found.seq === undefined && !loading && !error;
  const seq = isLooking ? runs.find(({ id }) => id === runId)?.seq : undefined;
  if (found && seq !== undefined) setFound({ ...found, seq });

  useEffect(() => {
    if (runId)
      showVariant(runId).then(
        () => setFound({ runId }),
        () => {},
      ); // the thread shows the error
  }, [runId, showVariant]);
  useEffect(() => void (isLooking && hasOlder && loadOlder()), [isLooking, runs, hasOlder, loadOlder]);
  return found?.runId === runId ? found?.seq : undefined;
}
