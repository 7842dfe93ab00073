// Runs one request of the core, which would block the caller's thread.
import { parentPort, receiveMessageOnPort } from "node:worker_threads";

import { startCore } from "../core.js";
import { failed, type Reply, resultOf } from "../failure.js";
import { throttled } from "../progress.js";
import { disk } from "./disk.js";
import { FolderLocks } from "./folder-locks.js";
import { ABORTED, ANSWERED, type Errand, type FromWorker, type ToWorker } from "./messages.js";

function send(message: FromWorker): void {
  parentPort?.postMessage(message);
}

async function serve({ module, name, question, flags, hasTerminal, replies }: ToWorker): Promise<Reply> {
  const waitFor = (errand: Errand): unknown => {
    Atomics.store(flags, ANSWERED, 0);
    send(errand);
    Atomics.wait(flags, ANSWERED, 0);
    return resultOf(receiveMessageOnPort(replies)?.message as Reply);
  };
  const locks = new FolderLocks();
  try {
    const ask = await startCore(module, {
      files: disk(locks),
      onProgress: throttled((progress) => send({ progress })),
      isAborted: () => Atomics.load(flags, ABORTED) !== 0,
      print: (stream, text) => send({ print: stream, text }),
      hasTerminal: () => hasTerminal,
      prepare: (choice) => waitFor({ prepare: choice }) as string,
      calibrate: (job) => waitFor({ calibrate: job }) as string[],
    });
    return { result: ask(name, question) };
  } catch (error) {
    return failed(error);
  } finally {
    locks.unlockAll();
  }
}

parentPort?.once("message", (message: ToWorker) => void serve(message).then(send));
