import * as fs from "node:fs";

import type { FileSystem, Status } from "../file-system.js";
import type { FolderLocks } from "./folder-locks.js";
import { absoluteCorePath, corePath, systemPath } from "./paths.js";

const WIDE = { bigint: true } as const;

function statusOf(stats: fs.BigIntStats): Status {
  return {
    kind: stats.isFile() ? "file" : stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "other",
    size: Number(stats.size),
    links: Number(stats.nlink),
    device: String(stats.dev),
    inode: String(stats.ino),
    modifiedNs: String(stats.mtimeNs),
  };
}

/** The machine's own files. */
export function disk(locks: FolderLocks): FileSystem {
  return {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    open: (path) => fs.openSync(systemPath(path), fs.constants.O_RDONLY | fs.constants.O_NONBLOCK),
    create: (path) => fs.openSync(systemPath(path), "wx"),
    close: fs.closeSync,
    resize: fs.ftruncateSync,
    read: (descriptor, into, offset) => fs.readSync(descriptor, into, 0, into.length, offset),
    write: (descriptor, from, offset) => fs.writeSync(descriptor, from, 0, from.length, offset),
    status: (file) =>
      statusOf(typeof file === "number" ? fs.fstatSync(file, WIDE) : fs.statSync(systemPath(file), WIDE)),
    linkStatus: (path) => statusOf(fs.lstatSync(systemPath(path), WIDE)),
    list: (folder) => fs.readdirSync(systemPath(folder)),
    makeFolder: (path) => fs.mkdirSync(systemPath(path)),
    removeFolder: (path) => fs.rmdirSync(systemPath(path)),
    removeFile: (path) => fs.unlinkSync(systemPath(path)),
    rename: (from, to) => fs.renameSync(systemPath(from), systemPath(to)),
    link: (from, to) => fs.linkSync(systemPath(from), systemPath(to)),
    readLink: (path) => corePath(fs.readlinkSync(systemPath(path))),
    realPath: (path) => absoluteCorePath(fs.realpathSync.native(systemPath(path))),
    lock: (folder) => locks.lock(systemPath(folder)),
    unlock: (folder) => locks.unlock(systemPath(folder)),
  };
}
