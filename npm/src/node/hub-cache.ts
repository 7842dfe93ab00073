// Downloads into the cache that the Hub's clients share. The client's own function for that prints to standard output,
// shows no progress, and keeps a file that was cut short.
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

import { getHFHubCachePath, getRepoFolderName } from "@huggingface/hub";

import type { Repository } from "../hub.js";

/** Returns the snapshot's folder. */
export async function cachedSnapshot(repository: Repository, files: readonly string[]): Promise<string> {
  const cache = join(getHFHubCachePath(), getRepoFolderName({ type: "model", name: repository.name }));
  const snapshot = join(cache, "snapshots", await repository.pin());
  for (const file of files) {
    const path = join(snapshot, file);
    const size = statSync(path, { throwIfNoEntry: false })?.size;
    if (size !== undefined && size === repository.files.get(file)) {
      repository.receivedBytes += size;
      repository.onBytes(file);
      continue;
    }
    const partial = join(cache, `${randomUUID()}.incomplete`);
    await mkdir(dirname(path), { recursive: true });
    try {
      await writeFile(partial, repository.read(file));
      await rename(partial, path);
    } finally {
      await rm(partial, { force: true });
    }
  }
  return snapshot;
}
