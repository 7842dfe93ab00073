// Node cannot lock a file. So a run holds a folder by a file in the temporary folder, which has its process's id.
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir, uptime } from "node:os";
import { join } from "node:path";

import { codeOf } from "../failure.js";
import { refuse } from "../file-system.js";

const WAIT_MS = 100;
// For clocks that are read a moment apart, and for a holder to write its id.
const SLACK_SECONDS = 2;

function isRunning(id: number): boolean {
  try {
    return process.kill(id, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** An id from before the machine started, or our own from before we did, was that of another process. */
function isAbandoned(file: string): boolean {
  const age = (Date.now() - statSync(file).mtimeMs) / 1000 - SLACK_SECONDS;
  const id = Number(readFileSync(file, "utf8"));
  if (!(id > 0)) return age > 0;
  return !isRunning(id) || age > (id === process.pid ? process.uptime() : uptime());
}

export class FolderLocks {
  readonly #held = new Map<string, string>();

  lock(folder: string): void {
    const { dev, ino } = statSync(folder, { bigint: true });
    const file = join(tmpdir(), `onnxq-${dev}-${ino}.lock`);
    try {
      writeFileSync(file, String(process.pid), { flag: "wx" });
      this.#held.set(folder, file);
      return;
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
    try {
      if (isAbandoned(file)) rmSync(file);
      else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, WAIT_MS);
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
    refuse("EAGAIN");
  }

  unlock(folder: string): void {
    const file = this.#held.get(folder);
    this.#held.delete(folder);
    if (file !== undefined) rmSync(file, { force: true });
  }

  unlockAll(): void {
    for (const folder of this.#held.keys()) this.unlock(folder);
  }
}
