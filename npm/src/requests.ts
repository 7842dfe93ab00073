// What the core answers. npm/core/requests.cc is the other side.
import type { InspectReport, OptimizeReport, QuantizeReport } from "./reports.js";
import type { Contents } from "./types.js";

export interface SampleChoice {
  data?: string;
  samples?: number;
}

export interface Run {
  input: string;
  /** By their names in src/options/table.cc. */
  options: Record<string, boolean | string | string[]>;
  calibrate?: SampleChoice;
}

export interface ConvertRun extends Run {
  task?: string;
  float?: boolean;
  floatOnly?: boolean;
  baseModel?: string;
}

export interface Checkpoint {
  folder: string;
  /** Its name on the Hub, or empty. */
  baseModel: string;
}

/** As InstrumentedFile in src/measure/files.h. */
export interface Instrumented {
  fingerprint: string;
  inputs: { weights: string[]; depth: number; outputs: string[] }[];
  extremes: { output: string; values: string[] }[];
  slices: { path: string; taken: string[]; given: string[] }[];
}

interface Requests {
  quantize: (run: Run) => QuantizeReport;
  optimize: (run: Run) => OptimizeReport;
  convert: (run: ConvertRun) => QuantizeReport;
  checkConvert: (run: Run) => null;
  inspect: (model: { input: string }) => InspectReport;
  contents: (folder: { input: string }) => Contents;
  classify: (repository: { files: string[] }) => { models: Contents["models"]; companions: string[] };
  checkpointOf: (command: { arguments: string[] }) => { model: string; revision?: string } | null;
  /** Gives the exit status. */
  commandLine: (command: { arguments: string[]; checkpoint?: Checkpoint }) => number;
  instrument: (job: { input: string; output: string; ranges: boolean; sliceBytes: number }) => Instrumented;
  writeGramModel: (job: { output: string }) => null;
}

export type RequestName = keyof Requests;
export type Question<Name extends RequestName> = Parameters<Requests[Name]>[0];
export type Answer<Name extends RequestName> = ReturnType<Requests[Name]>;

export type Ask = <Name extends RequestName>(name: Name, question: Question<Name>) => Answer<Name>;
export type AskLater = <Name extends RequestName>(name: Name, question: Question<Name>) => Promise<Answer<Name>>;

/** As Calibrator::calibrate in cli/calibrating.h. */
export interface CalibrationJob {
  input: string;
  output: string;
  threads: number;
  memory: number;
  ranges: boolean;
}
