// Turns whatever was thrown into words for the visitor.
import { OnnxqError, type ErrorKind } from "onnxq";

export interface Problem {
  title: string;
  detail: string;
  hint: string;
}

const TITLES: Record<ErrorKind, string> = {
  input: "This model cannot be used",
  io: "A file could not be read or written",
  usage: "That request cannot be met",
  download: "The download failed",
  memory: "There is too little memory",
  internal: "Something went wrong",
};

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** JavaScript and ONNX Runtime have no type for this error, only these words. */
export const tellsOfMemory = (message: string): boolean =>
  /out of memory|bad_alloc|\bOOM\b|allocation failed|(failed to|could not|cannot) allocate/i.test(message);

export function problemOf(error: unknown): Problem {
  const detail = messageOf(error);
  const known = error instanceof OnnxqError ? error : undefined;
  const kind = known?.kind ?? (tellsOfMemory(detail) ? "memory" : error instanceof DOMException ? "io" : "internal");
  const hint =
    kind === "memory"
      ? "Close other tabs or choose fewer modes. From a terminal, onnxq takes a model of any size."
      : (known?.hint ?? "");
  return { title: TITLES[kind], detail, hint };
}
