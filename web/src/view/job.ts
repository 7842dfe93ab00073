// A piece of work that a step starts, shows and may cancel.
import type { Progress } from "onnxq";
import { useEffect, useRef, useState } from "preact/hooks";

import { formatBytes } from "../format";
import { problemOf, type Problem } from "../problem";

export interface Status {
  label: string;
  done?: number;
  /** Zero or absent while it is unknown. */
  total?: number;
  amount?: string;
}

export type JobState =
  { phase: "idle" | "cancelled" } | { phase: "running"; status: Status } | { phase: "failed"; problem: Problem };

export interface JobControl {
  signal: AbortSignal;
  onProgress: (progress: Progress) => void;
}

type Work<Result> = (control: JobControl, show: (status: Status) => void) => Promise<Result>;

export interface Job {
  state: JobState;
  isRunning: boolean;
  /** Stops earlier work. `onDone` is not called for work that was stopped. */
  start: <Result>(label: string, work: Work<Result>, onDone: (result: Result) => void) => void;
  cancel: () => void;
}

const STAGES: Record<Progress["stage"], string> = {
  download: "Downloading",
  calibrate: "Calibrating",
  wait: "Waiting",
  plan: "Planning",
  write: "Writing",
};

function statusOf({ stage, name, done, total }: Progress): Status {
  const amount = total > 0 ? `${formatBytes(done)} of ${formatBytes(total)}` : undefined;
  return { label: `${STAGES[stage]} ${name}`, done, total, amount };
}

/** The work is stopped when its component goes. */
export function useJob(): Job {
  const [state, setState] = useState<JobState>({ phase: "idle" });
  const current = useRef<{ controller: AbortController; starter: Element | null } | undefined>(undefined);
  useEffect(() => () => current.current?.controller.abort(), []);

  const start: Job["start"] = (label, work, onDone) => {
    current.current?.controller.abort();
    const controller = new AbortController();
    const { signal } = controller;
    current.current = { controller, starter: document.activeElement };
    const show = (status: Status): void => {
      if (!signal.aborted) setState({ phase: "running", status });
    };
    show({ label });
    work({ signal, onProgress: (progress) => show(statusOf(progress)) }, show).then(
      (result) => {
        if (signal.aborted) return;
        setState({ phase: "idle" });
        onDone(result);
      },
      (error: unknown) => {
        if (!signal.aborted) setState({ phase: "failed", problem: problemOf(error) });
      },
    );
  };

  const cancel = (): void => {
    const { controller, starter } = current.current ?? {};
    controller?.abort();
    setState({ phase: "cancelled" });
    // The button that cancels goes away, and the keyboard's place would go with it.
    if (starter instanceof HTMLElement) starter.focus();
  };

  return { state, isRunning: state.phase === "running", start, cancel };
}
