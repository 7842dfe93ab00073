import { createReadStream, existsSync, mkdtempSync, readFileSync, statSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

import type { Repository } from "../hub.js";
import type { AskLater } from "../requests.js";
import type { Bytes, Control, HubOptions, Progress } from "../types.js";
import type { Workspace } from "../workspace.js";
import { Calibrator } from "./calibrator.js";
import { askInWorker } from "./in-worker.js";
import { corePath } from "./paths.js";

/** What `hf auth login` has saved. */
function savedToken(): string | undefined {
  const { HF_TOKEN_PATH, HF_HOME, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
  const file = HF_TOKEN_PATH ?? join(HF_HOME ?? join(XDG_CACHE_HOME, "huggingface"), "token");
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

// In pieces, since one buffer cannot hold every file. A Blob that reads the file would not outlive the scratch folder.
async function readBlob(path: string, signal: AbortSignal): Promise<Blob> {
  const pieces: Blob[] = [];
  for await (const piece of createReadStream(path, { highWaterMark: 2 ** 24, signal })) {
    pieces.push(new Blob([piece as Uint8Array<ArrayBuffer>]));
  }
  return new Blob(pieces);
}

/** Bytes pass through the temporary folder, since a worker of Node's cannot read a Blob without waiting. */
export class DiskWorkspace implements Workspace {
  /** Also aborted by an exception from the caller's `onProgress`. */
  readonly signal: AbortSignal;
  readonly onProgress: (progress: Progress) => void;
  readonly ask: AskLater;
  #scratch: string | undefined;

  constructor({ signal, onProgress }: Control, hasTerminal = false) {
    const stop = new AbortController();
    this.signal = AbortSignal.any(signal ? [signal, stop.signal] : [stop.signal]);
    this.onProgress = (progress) => {
      try {
        if (!this.signal.aborted) onProgress?.(progress);
      } catch (error) {
        stop.abort(error);
      }
    };
    const calibrator = new Calibrator(this);
    this.ask = (name, question) =>
      askInWorker(
        {
          signal: this.signal,
          onProgress: this.onProgress,
          run: (errand) =>
            "prepare" in errand ? calibrator.prepare(errand.prepare) : calibrator.calibrate(errand.calibrate),
          hasTerminal,
        },
        name,
        question,
      );
  }

  scratch(): string {
    return (this.#scratch ??= corePath(mkdtempSync(resolve(tmpdir(), "onnxq-"))));
  }

  async close(): Promise<void> {
    if (this.#scratch !== undefined) await rm(this.#scratch, { recursive: true, force: true });
  }

  async put(path: string, bytes: Bytes): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    const content = bytes instanceof Blob ? bytes.stream() : ArrayBuffer.isView(bytes) ? bytes : new Uint8Array(bytes);
    await writeFile(path, content, { flag: "wx", signal: this.signal });
  }

  async take(folder: string, files?: readonly string[]): Promise<Record<string, Blob>> {
    const blobs: [string, Blob][] = [];
    for (const name of files ?? (existsSync(folder) ? (await readdir(folder, { recursive: true })).sort() : [])) {
      const path = join(folder, name);
      if (statSync(path).isFile()) blobs.push([corePath(name), await readBlob(path, this.signal)]);
    }
    return Object.fromEntries(blobs);
  }

  path(path: string): string {
    return corePath(path);
  }

  kindOf(path: string): "file" | "folder" | undefined {
    if (!existsSync(path)) return undefined;
    return statSync(path).isDirectory() ? "folder" : "file";
  }

  async fetch(repository: Repository, files: readonly string[]): Promise<string> {
    const { cachedSnapshot } = await import("./hub-cache.js");
    return corePath(await cachedSnapshot(repository, files));
  }

  /** The environment's token is for the environment's Hub alone. */
  hubOptions({ revision, accessToken, hubUrl }: HubOptions): HubOptions {
    if (hubUrl !== undefined) return { revision, accessToken, hubUrl, signal: this.signal };
    const { HF_ENDPOINT, HF_TOKEN } = process.env;
    return {
      revision,
      accessToken: accessToken ?? (HF_TOKEN || savedToken())?.trim(),
      hubUrl: HF_ENDPOINT || undefined,
      signal: this.signal,
    };
  }
}
