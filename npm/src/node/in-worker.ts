import { MessageChannel, Worker } from "node:worker_threads";

import { failed, type Reply, resultOf } from "../failure.js";
import type { Answer, Question, RequestName } from "../requests.js";
import type { Progress } from "../types.js";
import { ABORTED, ANSWERED, type Errand, type FromWorker, type ToWorker } from "./messages.js";
import { coreModule } from "./module.js";

export interface Supervisor {
  signal: AbortSignal;
  onProgress: (progress: Progress) => void;
  run: (errand: Errand) => Promise<unknown>;
  /** Whether the command line may draw its bar on standard error. */
  hasTerminal: boolean;
}

/** After an abort this still waits for the worker, which removes its unfinished files. */
export async function askInWorker<Name extends RequestName>(
  supervisor: Supervisor,
  name: Name,
  question: Question<Name>,
): Promise<Answer<Name>> {
  const { signal, hasTerminal } = supervisor;
  signal.throwIfAborted();
  const flags = new Int32Array(new SharedArrayBuffer(8));
  const abort = (): void => void Atomics.store(flags, ABORTED, 1);
  const { port1, port2: replies } = new MessageChannel();
  const answer = (reply: Reply): void => {
    port1.postMessage(reply);
    Atomics.store(flags, ANSWERED, 1);
    Atomics.notify(flags, ANSWERED);
  };
  // The caller's flags, such as --input-type, may not suit a worker.
  const worker = new Worker(new URL("./worker.js", import.meta.url), { execArgv: [] });
  signal.addEventListener("abort", abort);
  try {
    const reply = await new Promise<Reply>((resolve, reject) => {
      worker.on("error", reject);
      worker.on("message", (message: FromWorker) => {
        if ("progress" in message) supervisor.onProgress(message.progress);
        else if ("print" in message) process[message.print].write(message.text);
        else if ("result" in message || "error" in message) resolve(message);
        else
          supervisor.run(message).then(
            (result) => answer({ result }),
            (error: unknown) => answer(failed(error)),
          );
      });
      coreModule().then((module) => {
        const message: ToWorker = { module, name, question, flags, hasTerminal, replies };
        worker.postMessage(message, [replies]);
      }, reject);
    });
    return resultOf(reply) as Answer<Name>;
  } finally {
    signal.removeEventListener("abort", abort);
    port1.close();
    await worker.terminate();
  }
}
