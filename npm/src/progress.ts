import type { Progress } from "./types.js";

const INTERVAL_MS = 50;

/** Passes on each change of stage or file and each end, and otherwise twenty reports a second at most. */
export function throttled(report: (progress: Progress) => void): (progress: Progress) => void {
  let last: Progress | undefined;
  let due = 0;
  return (progress) => {
    const isNew = progress.stage !== last?.stage || progress.name !== last.name;
    const ends = progress.done === progress.total && progress.done !== last?.done;
    if (!isNew && !ends && performance.now() < due) return;
    last = progress;
    due = performance.now() + INTERVAL_MS;
    report(progress);
  };
}
