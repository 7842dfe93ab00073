// Errors as plain data, which can pass between threads, processes and WebAssembly.
import { type ErrorKind, OnnxqError } from "./error.js";

export interface Failure {
  kind: ErrorKind | "cancelled";
  message: string;
  hint: string;
}

export type Reply<Result = unknown> = { result: Result } | { error: Failure };

export const MEMORY_HINT = "write fewer modes at a time, or close other programs";

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause === undefined ? error.message : `${error.message}: ${messageOf(error.cause)}`;
}

/** The code of one of Node's system errors, such as "ENOENT". */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function isOutOfMemory(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  if (error instanceof RangeError) return /alloc|memory/i.test(error.message);
  return error.name === "QuotaExceededError" || codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY";
}

export function asOnnxqError(error: unknown): OnnxqError {
  if (error instanceof OnnxqError) return error;
  if (isOutOfMemory(error)) return new OnnxqError("memory", `out of memory: ${messageOf(error)}`, MEMORY_HINT);
  if (error instanceof Error && "syscall" in error) {
    return new OnnxqError("io", error.message, "check the path, its permissions and the free disk space");
  }
  return new OnnxqError(
    "internal",
    `internal error: ${messageOf(error)}`,
    "this is a fault in onnxq; please report it",
  );
}

export function failed(error: unknown): Reply<never> {
  const { kind, message, hint } = asOnnxqError(error);
  return { error: { kind, message, hint } };
}

/** Throws the reply's error. That of a cancelled run is never seen, as the signal's reason takes its place. */
export function resultOf<Result>(reply: Reply<Result>): Result {
  if (!("error" in reply)) return reply.result;
  const { kind, message, hint } = reply.error;
  throw new OnnxqError(kind === "cancelled" ? "io" : kind, message, hint);
}
