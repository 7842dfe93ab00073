import type { Reply } from "../failure.js";
import type { CalibrationJob } from "../requests.js";
import type { Progress } from "../types.js";

export interface ToCalibration extends CalibrationJob {
  samples: number;
  /** Without it the model writes its own. */
  text?: string;
  /** A folder that the parent removes. */
  scratch: string;
}

/** The result is the warnings. */
export type FromCalibration = { progress: Progress } | Reply<string[]>;
