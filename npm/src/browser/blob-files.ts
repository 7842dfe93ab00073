import { type FileSystem, refuse, type Status } from "../file-system.js";
import { BlobFile, GrowingFile } from "./blob-file.js";

interface Entry {
  inode: number;
  /** A folder has none. */
  content?: BlobFile | GrowingFile;
}

function normal(path: string): string {
  const parts: string[] = [];
  for (const part of path.split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "" && part !== ".") parts.push(part);
  }
  return `/${parts.join("/")}`;
}

/** A tree of Blobs that one run has to itself. */
export class BlobFiles implements FileSystem {
  readonly #entries = new Map<string, Entry>([["/", { inode: 1 }]]);
  readonly #opened = new Map<number, Entry>();
  #lastNumber = 2;

  /** Makes the folders above the file too. */
  put(path: string, blob: Blob): void {
    for (const { index } of path.matchAll(/(?<=.)\//g)) {
      if (!this.#entries.has(path.slice(0, index))) this.makeFolder(path.slice(0, index));
    }
    this.#add(path, new BlobFile(blob));
  }

  /** The finished files below a folder, by their paths from it. */
  blobsIn(folder: string): [string, Blob][] {
    return [...this.#entries].flatMap(([path, { content }]) =>
      path.startsWith(`${folder}/`) && content instanceof BlobFile
        ? [[path.slice(folder.length + 1), content.blob]]
        : [],
    );
  }

  open(path: string): number {
    this.#opened.set(++this.#lastNumber, this.#entry(path));
    return this.#lastNumber;
  }

  create(path: string): number {
    this.#add(path, new GrowingFile());
    return this.open(path);
  }

  close(descriptor: number): void {
    const entry = this.#entry(descriptor);
    this.#opened.delete(descriptor);
    if (entry.content instanceof GrowingFile) entry.content = entry.content.finish();
  }

  resize(descriptor: number, size: number): void {
    this.#growing(descriptor).size = size;
  }

  read(descriptor: number, into: Uint8Array, offset: number): number {
    const { content } = this.#entry(descriptor);
    return content instanceof BlobFile ? content.read(into, offset) : refuse("EBADF");
  }

  write(descriptor: number, from: Uint8Array, offset: number): number {
    return this.#growing(descriptor).write(from, offset);
  }

  status(file: string | number): Status {
    const { inode, content } = this.#entry(file);
    const kind = content ? "file" : "folder";
    return { kind, size: content?.size ?? 0, links: 1, device: "1", inode: String(inode), modifiedNs: "0" };
  }

  linkStatus(path: string): Status {
    return this.status(path);
  }

  list(folder: string): string[] {
    const start = normal(folder).replace(/\/?$/, "/");
    const below = [...this.#entries.keys()].filter((path) => path.startsWith(start));
    return below.map((path) => path.slice(start.length)).filter((name) => name !== "" && !name.includes("/"));
  }

  makeFolder(path: string): void {
    this.#add(path);
  }

  removeFolder(path: string): void {
    if (this.#entry(path).content) refuse("ENOTDIR");
    if (this.list(path).length > 0) refuse("ENOTEMPTY");
    this.#entries.delete(normal(path));
  }

  removeFile(path: string): void {
    if (!this.#entry(path).content) refuse("EISDIR");
    this.#entries.delete(normal(path));
  }

  rename(from: string, to: string): void {
    const entry = this.#entry(from);
    this.removeFile(from);
    this.#entries.set(normal(to), entry);
  }

  /** The core renames instead. */
  link(): never {
    refuse("EPERM");
  }

  readLink(): never {
    refuse("EINVAL");
  }

  realPath(path: string): string {
    this.#entry(path);
    return normal(path);
  }

  lock(): void {
    // No other run sees these files.
  }

  unlock(): void {
    // As lock().
  }

  #entry(file: string | number): Entry {
    if (typeof file === "number") return this.#opened.get(file) ?? refuse("EBADF");
    return (file === "" ? undefined : this.#entries.get(normal(file))) ?? refuse("ENOENT");
  }

  #growing(descriptor: number): GrowingFile {
    const { content } = this.#entry(descriptor);
    return content instanceof GrowingFile ? content : refuse("EBADF");
  }

  #add(path: string, content?: BlobFile | GrowingFile): void {
    if (this.#entries.has(normal(path))) refuse("EEXIST");
    if (this.#entry(`${path}/..`).content) refuse("ENOTDIR");
    this.#entries.set(normal(path), { inode: ++this.#lastNumber, content });
  }
}
