export interface Status {
  kind: "file" | "folder" | "link" | "other";
  size: number;
  links: number;
  /** These three are decimal, as they may not fit a number. */
  device: string;
  inode: string;
  modifiedNs: string;
}

/** The files that the core sees, under POSIX paths. A failure is an Error with a `code` such as "ENOENT". */
export interface FileSystem {
  /** For reading. Returns a descriptor. */
  open: (path: string) => number;
  /** For writing a file that does not exist yet. */
  create: (path: string) => number;
  close: (descriptor: number) => void;
  resize: (descriptor: number, size: number) => void;
  /** These two return the number of bytes that they have moved, and do not keep the array. */
  read: (descriptor: number, into: Uint8Array, offset: number) => number;
  write: (descriptor: number, from: Uint8Array, offset: number) => number;
  status: (file: string | number) => Status;
  /** Does not follow a link. */
  linkStatus: (path: string) => Status;
  list: (folder: string) => string[];
  makeFolder: (path: string) => void;
  removeFolder: (path: string) => void;
  removeFile: (path: string) => void;
  rename: (from: string, to: string) => void;
  link: (from: string, to: string) => void;
  readLink: (path: string) => string;
  realPath: (path: string) => string;
  /** Fails with "EAGAIN" while another run holds the folder. */
  lock: (folder: string) => void;
  unlock: (folder: string) => void;
}

export function refuse(code: string): never {
  throw Object.assign(new Error(code), { code });
}

/** As WASI numbers them, and Emscripten with it. */
export const ERRNO: Readonly<Record<string, number>> = {
  EACCES: 2,
  EAGAIN: 6,
  EBADF: 8,
  EBUSY: 10,
  EDQUOT: 19,
  EEXIST: 20,
  EFBIG: 22,
  EINVAL: 28,
  EIO: 29,
  EISDIR: 31,
  ELOOP: 32,
  EMFILE: 33,
  ENAMETOOLONG: 37,
  ENOENT: 44,
  ENOMEM: 48,
  ENOSPC: 51,
  ENOTDIR: 54,
  ENOTEMPTY: 55,
  EPERM: 63,
  EROFS: 69,
  EXDEV: 75,
};
