import type { Repository } from "./hub.js";
import type { AskLater } from "./requests.js";
import type { Bytes, HubOptions, Progress } from "./types.js";

/** Where one call of the API works. Its paths are as the core sees them. */
export interface Workspace {
  ask: AskLater;
  onProgress: (progress: Progress) => void;
  /** A folder for this call alone, which is removed after it. Its name cannot occur in a user's text. */
  scratch: () => string;
  /** Makes a file in that folder, and the folders above it. */
  put: (path: string, bytes: Bytes) => Promise<void>;
  /** These files of a folder, or else all below it, by their paths from it. None if there is no such folder. */
  take: (folder: string, files?: readonly string[]) => Promise<Record<string, Blob>>;
  /** Spells a user's path for the core. Throws where there are no paths. */
  path: (path: string) => string;
  kindOf: (path: string) => "file" | "folder" | undefined;
  /** Returns a folder that has these files of the repository. */
  fetch: (repository: Repository, files: readonly string[]) => Promise<string>;
  /** Adds what the environment says of the Hub. */
  hubOptions: (options: HubOptions) => HubOptions;
}

/** Whether the name leads down from a folder, on every system. */
export function staysInside(name: string): boolean {
  return !/[\\\0]|^[A-Za-z]:/.test(name) && name.split("/").every((part) => !["", ".", ".."].includes(part));
}
