import type { MessagePort } from "node:worker_threads";

import type { Reply } from "../failure.js";
import type { CalibrationJob, Question, RequestName, SampleChoice } from "../requests.js";
import type { Progress } from "../types.js";

/** Places in the worker's `flags`. */
export const ABORTED = 0;
export const ANSWERED = 1;

export interface ToWorker {
  module: WebAssembly.Module;
  name: RequestName;
  question: Question<RequestName>;
  flags: Int32Array;
  hasTerminal: boolean;
  /** Brings a Reply to each Errand. The worker sleeps until ANSWERED is set. */
  replies: MessagePort;
}

export type Errand = { prepare: SampleChoice } | { calibrate: CalibrationJob };

export type FromWorker = { progress: Progress } | { print: "stdout" | "stderr"; text: string } | Errand | Reply;
