import type { InspectReport, Mode, OptimizeReport, QuantizeReport } from "./reports.js";

export type Target = "default" | "tjs2" | "wasm" | "tjs4" | "ort" | "webgpu" | "onnx";

export type Bytes = Blob | ArrayBuffer | Uint8Array;
/** A folder: each file under its path from the root, with "/". */
export type Files = Readonly<Record<string, Bytes>>;
/** A path (in Node only), one model, or a folder. A `File` gives its name to the outputs; other bytes are model.onnx. */
export type Input = string | Bytes | Files;

export interface Progress {
  stage: "download" | "calibrate" | "wait" | "plan" | "write";
  /** The file that is being worked on. Empty while waiting for another run to leave the output folder. */
  name: string;
  /** Bytes, or samples while calibrating. The count starts again with each stage and, but for downloads, each model. */
  done: number;
  /** Zero while it is unknown. */
  total: number;
}

export interface Control {
  onProgress?: (progress: Progress) => void;
  /** Stops the work, which leaves no output and rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface InspectOptions extends Control {
  /** Where the input is `Files`: the model or folder among them to work on. The default is their root. */
  entry?: string;
}

/** An option means what the flag of its name does. */
export interface OptimizeOptions extends InspectOptions {
  /** In Node: where to write. Without it a path's output goes where the command line's does, and any other to `files`. */
  output?: string;
  target?: Target;
  dryRun?: boolean;
  /** Bytes, or text such as "256MB". */
  memory?: number | string;
  maxFileSize?: number | string;
}

export interface QuantizeOptions extends OptimizeOptions {
  modes?: readonly Mode[];
  compat?: boolean;
  optimize?: boolean;
  perChannel?: boolean;
  reduceRange?: boolean;
  weightType?: "QInt8" | "QUInt8";
  q8Blocks?: boolean;
  method?: "search" | "rtn";
  blockSize?: 16 | 32 | 64 | 128 | 256;
  isSymmetric?: boolean;
  accuracyLevel?: 0 | 1 | 2 | 3 | 4;
  refine?: boolean;
  quantType?: 0 | 1;
  static?: "mse" | "percentile" | "minmax";
  keep?: readonly string[];
  /** Each is PATTERN=SCHEME, and wins over `keep`. */
  set?: readonly string[];
  opBlockList?: readonly string[];
  /** These three are each a path, in Node, or the file's bytes. */
  config?: string | Bytes;
  recipe?: string | Bytes;
  calibration?: string | Bytes;
  /** In Node, for a text generator. Needs the package onnxruntime-node. */
  calibrate?: boolean;
  /** Plain text to calibrate on: a path, or the file's bytes. Without it the model writes its own. */
  data?: string | Bytes;
  samples?: number;
  /** For onnxruntime-node, while calibrating. All else takes one thread. */
  threads?: number;
  /** A path, or a name among the result's `files` if the output goes there. */
  saveRecipe?: string;
}

export interface HubOptions extends Control {
  /** A branch, tag or commit. */
  revision?: string;
  /** In Node the default is HF_TOKEN, or what `hf auth login` has saved, unless `hubUrl` is given. */
  accessToken?: string;
  /** In Node the default is HF_ENDPOINT, if that is set. */
  hubUrl?: string;
}

export interface ConvertOptions extends QuantizeOptions, HubOptions {
  task?: string;
  /** False writes only the variants. */
  float?: boolean;
  floatOnly?: boolean;
  /** What the model card calls the repository, if the output goes to `files`. */
  name?: string;
}

export interface Result<Report> {
  /** If the output goes to `files`, the paths of outputs are keys of it, and those of inputs are keys of the input. */
  report: Report;
  /** The output, unless it was written to disk. */
  files: Record<string, Blob>;
}

export interface Contents {
  /** Whether there is a config.json with safetensors weights, which `convert` takes. */
  checkpoint: boolean;
  /** The float models, which `quantize`, `optimize` and `inspect` take. */
  models: { name: string; path: string }[];
  /** Why other ONNX files were passed over. */
  notes: string[];
}

/** The functions of the package, in Node and in browsers. Each call works in a worker of its own. */
export interface Api {
  /** Writes smaller variants of a model, a folder of models, or a repository with an onnx/ folder. */
  quantize: (input: Input, options?: QuantizeOptions) => Promise<Result<QuantizeReport>>;
  /** Writes the float models with simpler, fused graphs. */
  optimize: (input: Input, options?: OptimizeOptions) => Promise<Result<OptimizeReport>>;
  /** Makes a Transformers.js repository of a checkpoint. Text that is not a folder is a name or URL on the Hub. */
  convert: (input: string | Files, options?: ConvertOptions) => Promise<Result<QuantizeReport>>;
  /** Describes one model, without a pass over its weights. */
  inspect: (input: Input, options?: InspectOptions) => Promise<InspectReport>;
  /** Says what a folder holds for the other functions. */
  contents: (input: string | Files, options?: InspectOptions) => Promise<Contents>;
  /** Gets a repository of the Hub: its checkpoint or, failing that, its float ONNX models, with their companions. */
  download: (model: string, options?: HubOptions) => Promise<Record<string, Blob>>;
}
