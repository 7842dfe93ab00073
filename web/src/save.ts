// Hands a folder to the visitor.
import { makeZip, predictLength } from "client-zip";
import type { Control } from "onnxq";

import { baseName, type Folder } from "./folder";
import { sum } from "./format";

declare global {
  interface Window {
    showDirectoryPicker?: (options: { mode: "readwrite" }) => Promise<FileSystemDirectoryHandle>;
  }
}

export const canSaveFolder = (): boolean => window.showDirectoryPicker !== undefined;

/** Returns a function that passes a stream through, adding its bytes to the progress towards `total`. */
function meter(total: number, { onProgress, signal }: Control) {
  let done = 0;
  return (name: string, stream: ReadableStream<Uint8Array>) => {
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        done += chunk.length;
        onProgress?.({ stage: "write", name, done, total });
        controller.enqueue(chunk);
      },
    });
    return stream.pipeThrough(counter, { signal });
  };
}

/** Returns the name of the zip file. */
export async function saveZip({ name, files }: Folder, control: Control): Promise<string> {
  const entries = Object.entries(files).map(([path, input]) => ({ name: `${name}/${path}`, input }));
  const zipName = `${name}.zip`;
  const stream = meter(Number(predictLength(entries)), control)(zipName, makeZip(entries));
  const url = URL.createObjectURL(await new Response(stream).blob());
  Object.assign(document.createElement("a"), { href: url, download: zipName }).click();
  // Nothing tells when the browser has taken hold of the bytes.
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  return zipName;
}

async function unusedName(parent: FileSystemDirectoryHandle, wish: string): Promise<string> {
  // Most file systems of desktops ignore letter case.
  const taken = new Set<string>();
  for await (const name of parent.keys()) taken.add(name.toLowerCase());
  let name = wish;
  for (let number = 2; taken.has(name.toLowerCase()); number++) name = `${wish}-${number}`;
  return name;
}

async function createFile(root: FileSystemDirectoryHandle, path: string): Promise<FileSystemWritableFileStream> {
  let folder = root;
  for (const step of path.split("/").slice(0, -1)) folder = await folder.getDirectoryHandle(step, { create: true });
  return (await folder.getFileHandle(baseName(path), { create: true })).createWritable();
}

/**
 * Writes a new folder inside one that the visitor picks, and returns its path from there, or nothing if they pick none.
 * No file is ever replaced, and a failure leaves nothing behind.
 */
export async function saveFolder({ name, files }: Folder, control: Control): Promise<string | undefined> {
  const parent = await window.showDirectoryPicker?.({ mode: "readwrite" }).catch((error: unknown) => {
    if (error instanceof DOMException && error.name === "AbortError") return undefined;
    throw error;
  });
  if (!parent) return undefined;
  const root = await parent.getDirectoryHandle(await unusedName(parent, name), { create: true });
  const metered = meter(sum(Object.values(files).map(({ size }) => size)), control);
  try {
    for (const [path, file] of Object.entries(files)) {
      await metered(path, file.stream()).pipeTo(await createFile(root, path));
    }
  } catch (error) {
    await parent.removeEntry(root.name, { recursive: true });
    throw error;
  }
  return parent.name ? `${parent.name}/${root.name}` : root.name;
}
