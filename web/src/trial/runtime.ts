// The page's side of the worker.
import { OnnxqError } from "onnxq";

import type { Answer, Verbs } from "./worker";

const SCRIPT = "trial-worker.js";

type Reply<Verb extends keyof Verbs> = Awaited<ReturnType<Verbs[Verb]>>;

/** A failure may leave ONNX Runtime broken, so the next call gets a new worker. */
export class Runtime {
  private worker: Worker | undefined;

  constructor(private readonly signal: AbortSignal) {}

  async call<Verb extends keyof Verbs>(verb: Verb, request: Parameters<Verbs[Verb]>[0]): Promise<Reply<Verb>> {
    this.signal.throwIfAborted();
    const worker = (this.worker ??= new Worker(new URL(SCRIPT, import.meta.url), { type: "module" }));
    const answer = await new Promise<Answer | "absent">((resolve) => {
      worker.onmessage = ({ data }: MessageEvent<Answer>) => resolve(data);
      worker.onerror = ({ message }) => resolve(message ? { error: message } : "absent");
      this.signal.onabort = () => resolve({ error: "cancelled" });
      worker.postMessage([verb, request]);
    });
    if (answer !== "absent" && "result" in answer) return answer.result as Reply<Verb>;
    this.close();
    this.signal.throwIfAborted();
    if (answer === "absent") throw new OnnxqError("download", `${SCRIPT} could not be loaded`, "Check the connection.");
    throw new Error(answer.error);
  }

  close(): void {
    this.worker?.terminate();
    this.worker = undefined;
  }
}
