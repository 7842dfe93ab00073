#!/usr/bin/env node
// The `onnxq` command. The core parses the arguments, does the work and prints; this adds downloads and signals.
import { findCheckpoint } from "../checkpoints.js";
import { asOnnxqError } from "../failure.js";
import type { Progress } from "../types.js";
import { corePath } from "./paths.js";
import { DiskWorkspace } from "./workspace.js";

const EXIT = { failure: 1, usage: 2, interrupted: 130 };
const CLEAR_LINE = "\r\x1b[K";
const hasTerminal = process.stderr.isTTY && process.env.TERM !== "dumb";

function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (code) => `\\u${code.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

let shownLine = "";

/** For the stages that are JavaScript's. The core draws its own. */
function showProgress({ stage, name, done, total }: Progress): void {
  const share = `${Math.floor((100 * done) / Math.max(total, 1))}%`;
  const line = stage === "download" ? `downloading ${share} of ${(total / 1e6).toFixed(0)} MB` : `calibrating ${share}`;
  if (!hasTerminal || line === shownLine) return;
  shownLine = line;
  process.stderr.write(CLEAR_LINE + `${line}  ${printable(name)}`.slice(0, (process.stderr.columns || 80) - 1));
}

async function run(workspace: DiskWorkspace, words: string[]): Promise<number> {
  const wanted = words[0] === "convert" ? await workspace.ask("checkpointOf", { arguments: words }) : null;
  const checkpoint = wanted ? await findCheckpoint(workspace, wanted.model, wanted) : undefined;
  return workspace.ask("commandLine", { arguments: words, checkpoint });
}

function reportFailure(error: unknown, isInterrupted: boolean): number {
  if (hasTerminal) process.stderr.write(CLEAR_LINE);
  if (isInterrupted) {
    console.error("interrupted: nothing was written");
    return EXIT.interrupted;
  }
  const { kind, message, hint } = asOnnxqError(error);
  console.error("error: %s%s", printable(message), hint && `\nhint:  ${printable(hint)}`);
  return kind === "usage" ? EXIT.usage : EXIT.failure;
}

// The first signal asks the run to stop and clean up. A second one of its kind kills at once.
const stop = new AbortController();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => stop.abort(signal));
process.stdout.on("error", (error: Error) => {
  console.error("error: standard output: cannot write: %s", error.message);
  process.once("exit", () => (process.exitCode = EXIT.failure));
});

const workspace = new DiskWorkspace({ signal: stop.signal, onProgress: showProgress }, hasTerminal);
const words = process.argv.slice(2).map((word) => corePath(word));
process.exitCode = await run(workspace, words).catch((error: unknown) => reportFailure(error, stop.signal.aborted));
await workspace.close();
// A shell stops a script or a loop only if the command died of the signal.
if (process.exitCode === EXIT.interrupted && process.platform !== "win32") {
  process.stderr.write("", () => process.kill(process.pid, stop.signal.reason as string));
}
