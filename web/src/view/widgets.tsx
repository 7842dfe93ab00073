// The pieces that several steps are made of.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

import type { Problem } from "../problem";
import type { Job } from "./job";

interface StepProps {
  number: number;
  title: string;
  aside?: string;
  /** Brings the keyboard and the window here when the step appears. */
  takesFocus?: boolean;
  children: ComponentChildren;
}

export function Step({ number, title, aside, takesFocus = false, children }: StepProps): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    if (!takesFocus) return;
    heading.current?.focus({ preventScroll: true });
    heading.current?.scrollIntoView();
  }, [takesFocus]);
  return (
    <section class="step" aria-labelledby={`step-${number}`}>
      <div class="step-head">
        <span class="step-number" aria-hidden="true">
          {number}
        </span>
        <h2 id={`step-${number}`} ref={heading} tabIndex={-1}>
          {title}
        </h2>
        {aside && <p class="aside">{aside}</p>}
      </div>
      {children}
    </section>
  );
}

interface ButtonProps {
  isPrimary?: boolean;
  /** Unlike `disabled`, it lets the button keep the focus. */
  isOff?: boolean;
  onClick: () => void;
  children: ComponentChildren;
}

export function Button({ isPrimary = false, isOff = false, onClick, children }: ButtonProps): JSX.Element {
  return (
    <button
      type="button"
      class={isPrimary ? "primary" : undefined}
      aria-disabled={isOff}
      onClick={isOff ? undefined : onClick}
    >
      {children}
    </button>
  );
}

export function ProblemBox({ problem: { title, detail, hint } }: { problem: Problem }): JSX.Element {
  return (
    <div class="notice problem" role="alert">
      <strong>{title}</strong>
      <p class="verbatim">{detail}</p>
      {hint && <p class="hint">{hint}</p>}
    </div>
  );
}

export function Notes({ notes }: { notes: string[] }): JSX.Element | null {
  if (notes.length === 0) return null;
  return (
    <ul class="notice notes">
      {[...new Set(notes)].map((note) => (
        <li key={note}>{note}</li>
      ))}
    </ul>
  );
}

/** A job's progress with a button that cancels it, or how it ended. `done` is shown while there is nothing else. */
export function JobStatus({ job: { state, cancel }, done }: { job: Job; done?: string }): JSX.Element {
  const status = state.phase === "running" ? state.status : undefined;
  const words = { idle: done, cancelled: "Cancelled.", running: status?.label, failed: undefined }[state.phase];
  return (
    <>
      <div class="job">
        <p role="status">{words}</p>
        {status && (
          <>
            <span class="amount">{status.amount}</span>
            {status.total ? (
              <progress key="known" aria-label="Progress" value={status.done} max={status.total} />
            ) : (
              <progress key="unknown" aria-label="Progress" />
            )}
            <Button onClick={cancel}>Cancel</Button>
          </>
        )}
      </div>
      {state.phase === "failed" && <ProblemBox problem={state.problem} />}
    </>
  );
}
