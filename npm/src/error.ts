/**
 * "input": a damaged or unsuitable file. "io": the system refused to read or write. "usage": the options make no sense.
 * "download": the Hub did not give a file. "memory": there is too little. "internal": a fault in onnxq.
 */
export type ErrorKind = "input" | "io" | "usage" | "download" | "memory" | "internal";

/** What every function rejects with, unless it is aborted. The message says which file and what was found. */
export class OnnxqError extends Error {
  override readonly name = "OnnxqError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
    /** What to do about it; may be empty. */
    readonly hint = "",
  ) {
    super(message);
  }
}
