// The package in browsers. Each call has a worker, which holds all that it writes: so to abort is to terminate it.
import { apiOf } from "../api.js";
import { OnnxqError } from "../error.js";
import { resultOf } from "../failure.js";
import type { FromWorker, ToWorker } from "./messages.js";

export { type ErrorKind, OnnxqError } from "../error.js";
export type * from "../reports.js";
export type * from "../types.js";

export const { quantize, optimize, convert, inspect, contents, download } = apiOf(async (verb, input, given) => {
  const { signal, onProgress, ...options } = given;
  signal?.throwIfAborted();
  // Bundlers know this very form.
  const worker = new Worker(new URL("./onnxq-worker.js", import.meta.url), { type: "module" });
  const listening = new AbortController();
  try {
    return await new Promise((resolve, reject) => {
      signal?.addEventListener("abort", () => reject(signal.reason), { signal: listening.signal });
      worker.onerror = (event) => {
        event.preventDefault();
        const reason = event.message || "its script could not be loaded";
        const hint = "check the connection, and that onnxq-worker.js is served beside the package's script";
        reject(new OnnxqError("internal", `onnxq's worker failed: ${reason}`, hint));
      };
      worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
        try {
          if ("progress" in data) onProgress?.(data.progress);
          else resolve(resultOf(data));
        } catch (error) {
          reject(error);
        }
      };
      worker.postMessage({ verb, input, options } satisfies ToWorker);
    });
  } finally {
    listening.abort();
    worker.terminate();
  }
});
