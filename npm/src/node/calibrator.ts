// As Calibrator in cli/calibrating.h. The models run in a process of their own, which an abort can end at once, and
// whose crash or memory is not the caller's.
import { fork } from "node:child_process";
import { mkdir } from "node:fs/promises";

import type { FromCalibration, ToCalibration } from "../calibrate/messages.js";
import { readText } from "../calibrate/text-file.js";
import { OnnxqError } from "../error.js";
import { type Reply, resultOf } from "../failure.js";
import type { CalibrationJob, SampleChoice } from "../requests.js";
import type { Workspace } from "../workspace.js";

const DEFAULT_SAMPLES = 128;

function checkRuntime(): void {
  try {
    import.meta.resolve("onnxruntime-node");
  } catch {
    throw new OnnxqError("io", "--calibrate needs the package onnxruntime-node", "npm install onnxruntime-node");
  }
}

export class Calibrator {
  #prepared: Omit<ToCalibration, keyof CalibrationJob> = { samples: 0, scratch: "" };

  constructor(private readonly workspace: Pick<Workspace, "scratch" | "onProgress"> & { signal: AbortSignal }) {}

  async prepare({ data, samples = DEFAULT_SAMPLES }: SampleChoice): Promise<string> {
    checkRuntime();
    const text = data === undefined ? undefined : await readText(data, samples);
    this.#prepared = { samples, text, scratch: `${this.workspace.scratch()}/calibration` };
    await mkdir(this.#prepared.scratch);
    return this.#prepared.scratch;
  }

  async calibrate(job: CalibrationJob): Promise<string[]> {
    const child = fork(new URL("./calibrate.js", import.meta.url), {
      execArgv: [],
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      signal: this.workspace.signal,
      killSignal: "SIGKILL",
    });
    let reply: Reply<string[]> | undefined;
    child.on("message", (message: FromCalibration) => {
      if ("progress" in message) this.workspace.onProgress(message.progress);
      else reply = message;
    });
    child.on("error", () => undefined); // "close" follows.
    child.send({ ...job, ...this.#prepared } satisfies ToCalibration);
    const end = await new Promise((resolve) =>
      child.on("close", (status, signal) => resolve(signal ?? `status ${String(status)}`)),
    );
    if (reply) return resultOf(reply);
    throw new OnnxqError(
      "io",
      `the process that calibrates ended with ${String(end)}`,
      "it may have run out of memory",
    );
  }
}
