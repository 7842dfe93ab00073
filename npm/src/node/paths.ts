// The core knows only POSIX paths. On Windows a drive is to it a folder like any other, such as "C:".

const IS_WINDOWS = process.platform === "win32";

export function corePath(path: string, isWindows = IS_WINDOWS): string {
  return isWindows ? path.replaceAll("\\", "/") : path;
}

/** As corePath(), for a path that the core must see to be absolute. */
export function absoluteCorePath(path: string, isWindows = IS_WINDOWS): string {
  return corePath(path, isWindows).replace(/^(?!\/)/, "/");
}

/** The core may have put the working folder ahead of a drive. */
export function systemPath(path: string, isWindows = IS_WINDOWS): string {
  return isWindows ? path.replace(/^(?:.*\/)?([A-Za-z]:)(?:\/|$)/, "$1/") : path;
}
