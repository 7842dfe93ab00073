import { OnnxqError } from "../error.js";
import { MEMORY_HINT } from "../failure.js";

declare class FileReaderSync {
  readAsArrayBuffer(blob: Blob): ArrayBuffer;
}

const PAGE = 2 ** 21;
// Each read of a Blob is a round trip to another process, and the core reads the columns of a matrix in thousands of
// short runs. So whole pages are fetched, and enough of them are kept to hold such a matrix.
const KEPT_PAGES = 2 ** 28 / PAGE;

/** By file and place, the least recently used first. */
const keptPages = new Map<string, Uint8Array>();
let lastFileNumber = 0;

function bytesOf(blob: Blob): Uint8Array<ArrayBuffer> {
  return new Uint8Array(new FileReaderSync().readAsArrayBuffer(blob));
}

/** A file that is read from a Blob. */
export class BlobFile {
  readonly #number = ++lastFileNumber;

  constructor(readonly blob: Blob) {}

  get size(): number {
    return this.blob.size;
  }

  /** Stops at the end of a page. */
  read(into: Uint8Array, offset: number): number {
    const within = offset % PAGE;
    const wanted = this.#page(offset - within).subarray(within, within + into.length);
    into.set(wanted);
    return wanted.length;
  }

  #page(start: number): Uint8Array {
    const key = `${this.#number} ${start}`;
    const page = keptPages.get(key) ?? bytesOf(this.blob.slice(start, start + PAGE));
    keptPages.delete(key);
    keptPages.set(key, page);
    if (keptPages.size > KEPT_PAGES) keptPages.delete(keptPages.keys().next().value ?? key);
    return page;
  }
}

/**
 * A file that is written in any order. Each page becomes a Blob once it is full, so that the browser may move it to
 * disk while the rest is written.
 */
export class GrowingFile {
  size = 0;
  readonly #pages = new Map<number, Blob | { bytes: Uint8Array<ArrayBuffer>; written: number }>();

  /** Stops at the end of a page. */
  write(from: Uint8Array, offset: number): number {
    const index = Math.floor(offset / PAGE);
    const part = from.subarray(0, PAGE - (offset % PAGE));
    let page = this.#pages.get(index) ?? { bytes: new Uint8Array(this.#pageSize(index)), written: 0 };
    if (page instanceof Blob) page = { bytes: bytesOf(page), written: 0 };
    page.bytes.set(part, offset % PAGE);
    page.written += part.length;
    this.#pages.set(index, page.written >= page.bytes.length ? new Blob([page.bytes]) : page);
    return part.length;
  }

  /** What was never written is zero. */
  finish(): BlobFile {
    const parts = Array.from({ length: Math.ceil(this.size / PAGE) }, (_, index) => {
      const page = this.#pages.get(index) ?? { bytes: new Uint8Array(this.#pageSize(index)) };
      return page instanceof Blob ? page : page.bytes;
    });
    return new BlobFile(new Blob(parts));
  }

  #pageSize(index: number): number {
    return Math.min(PAGE, this.size - index * PAGE);
  }
}

/** A browser that has no room for a Blob says so only when it is read. */
export async function checkStored(name: string, blob: Blob): Promise<void> {
  try {
    await blob.slice(-1).arrayBuffer();
  } catch {
    throw new OnnxqError("memory", `the browser has no room for ${JSON.stringify(name)}`, MEMORY_HINT);
  }
}
