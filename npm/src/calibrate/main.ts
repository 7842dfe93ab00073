// The process that node/calibrator.ts starts.
import { startCore } from "../core.js";
import { OnnxqError } from "../error.js";
import { failed, messageOf, type Reply } from "../failure.js";
import { disk } from "../node/disk.js";
import { FolderLocks } from "../node/folder-locks.js";
import { coreModule } from "../node/module.js";
import { throttled } from "../progress.js";
import type { FromCalibration, ToCalibration } from "./messages.js";

async function calibrate(job: ToCalibration): Promise<Reply<string[]>> {
  try {
    const { gather } = await import("./gather.js").catch((error: unknown) => {
      throw new OnnxqError("io", `onnxruntime-node does not load: ${messageOf(error)}`, "install it again");
    });
    const ask = await startCore(await coreModule(), { files: disk(new FolderLocks()) });
    const onProgress = throttled((progress) => process.send?.({ progress } satisfies FromCalibration));
    return { result: await gather(ask, job, onProgress) };
  } catch (error) {
    return failed(error);
  }
}

// Ctrl-C reaches the parent too, which ends this process and cleans up.
process.on("SIGINT", () => undefined);
process.on("disconnect", () => process.exit());
process.on("message", (job: ToCalibration) => {
  void calibrate(job).then((reply) => process.send?.(reply satisfies FromCalibration, () => process.exit()));
});
