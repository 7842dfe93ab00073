import type { Reply } from "../failure.js";
import type { ConvertOptions, Input, Progress } from "../types.js";
import type { Verb } from "../verbs.js";

export interface ToWorker {
  verb: Verb;
  input: Input;
  options: Omit<ConvertOptions, "signal" | "onProgress">;
}

export type FromWorker = { progress: Progress } | Reply;
