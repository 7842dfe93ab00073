// Performs one call of the API, downloads included.
import { startCore } from "../core.js";
import { OnnxqError } from "../error.js";
import { failed, messageOf } from "../failure.js";
import type { Repository } from "../hub.js";
import { throttled } from "../progress.js";
import type { Ask } from "../requests.js";
import { perform } from "../verbs.js";
import type { Workspace } from "../workspace.js";
import { checkStored } from "./blob-file.js";
import { BlobFiles } from "./blob-files.js";
import type { FromWorker, ToWorker } from "./messages.js";

const DOWNLOAD_PIECE = 2 ** 24;

const files = new BlobFiles();
const scratch = `/onnxq-${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
const send: (message: FromWorker) => void = postMessage;
const onProgress = throttled((progress) => {
  send({ progress });
});

async function compile(): Promise<WebAssembly.Module> {
  try {
    const response = await fetch(new URL("./onnxq.wasm", import.meta.url));
    if (!response.ok) throw new Error(`status ${response.status}`);
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (error) {
    throw new OnnxqError(
      "internal",
      `cannot load onnxq.wasm: ${messageOf(error)}`,
      "it must be served beside onnxq-worker.js, to a browser that has WebAssembly's SIMD and exceptions",
    );
  }
}

async function downloadBlob(repository: Repository, path: string): Promise<Blob> {
  const pieces: Blob[] = [];
  let waiting: Uint8Array<ArrayBuffer>[] = [];
  let waitingBytes = 0;
  for await (const bytes of repository.read(path)) {
    waiting.push(bytes);
    waitingBytes += bytes.length;
    if (waitingBytes < DOWNLOAD_PIECE) continue;
    pieces.push(new Blob(waiting));
    [waiting, waitingBytes] = [[], 0];
  }
  const blob = new Blob([...pieces, ...waiting]);
  await checkStored(path, blob);
  return blob;
}

function workspaceOf(ask: Ask): Workspace {
  return {
    ask: (name, question) => Promise.resolve(ask(name, question)),
    onProgress,
    scratch: () => scratch,
    put(path, bytes) {
      files.put(path, new Blob([bytes as BlobPart]));
      return Promise.resolve();
    },
    async take(folder) {
      const blobs = files.blobsIn(folder);
      for (const [name, blob] of blobs) await checkStored(name, blob);
      return Object.fromEntries(blobs);
    },
    path(path) {
      throw new OnnxqError("usage", `a browser has no paths, such as ${JSON.stringify(path)}`, "give a Blob or bytes");
    },
    kindOf: () => undefined,
    async fetch(repository, paths) {
      for (const path of paths) files.put(`${scratch}/hub/${path}`, await downloadBlob(repository, path));
      return `${scratch}/hub`;
    },
    hubOptions: (options) => options,
  };
}

onmessage = async ({ data: { verb, input, options } }: MessageEvent<ToWorker>) => {
  try {
    const ask = await startCore(await compile(), { files, onProgress });
    send({ result: await perform(workspaceOf(ask), verb, input, options) });
  } catch (error) {
    send(failed(error));
  }
};
