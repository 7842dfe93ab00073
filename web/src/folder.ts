// Gathers what the visitor drops or picks into one folder of files. No file is read here.
import { OnnxqError } from "onnxq";

/** Each file under its path from the root, with "/". */
export type Files = Record<string, Blob>;

export interface Folder {
  name: string;
  files: Files;
}

type Entries = [path: string, file: Blob][];

export const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
/** With its final "/", or empty for a file in the root. */
export const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/") + 1);

export function fileAt(files: Files, path: string): Blob {
  const file = files[path];
  if (!file) throw new OnnxqError("input", `${path} is missing`, "Drop the whole folder.");
  return file;
}

const isHidden = (name: string): boolean => name.startsWith(".");

function folderOf(entries: Entries): Folder {
  const root = entries[0]?.[0].split("/")[0] ?? "";
  const isOneFolder = entries.every(([path]) => path.startsWith(`${root}/`));
  const inside = entries
    .map(([path, file]): Entries[number] => [isOneFolder ? path.slice(root.length + 1) : path, file])
    .map(([path, file]): Entries[number] => [path.replace(/\.onnx$/i, ".onnx"), file])
    .filter(([path]) => !path.split("/").some(isHidden));
  const model = inside.find(([path]) => /^[^/]+\.onnx$/.test(path))?.[0].replace(/\.onnx$/, "");
  return { name: (isOneFolder ? root : model) || "model", files: Object.fromEntries(inside) };
}

export const pickedFolder = (files: File[]): Folder =>
  folderOf(files.map((file) => [file.webkitRelativePath || file.name, file]));

async function filesUnder(entry: FileSystemEntry): Promise<Entries> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [[entry.fullPath.slice(1), file]];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: Entries[] = [];
  for (;;) {
    // A call gives only some of the entries.
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return found.flat();
    found.push(...(await Promise.all(batch.filter(({ name }) => !isHidden(name)).map(filesUnder))));
  }
}

/** Call it while the drop event is being handled: the browser empties the transfer afterwards. */
export async function droppedFolder(transfer: DataTransfer): Promise<Folder> {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (entries.length === 0) return pickedFolder([...transfer.files]);
  return folderOf((await Promise.all(entries.map(filesUnder))).flat());
}
