// From text generators to a calibration file.
import { rmSync, statSync } from "node:fs";
import { basename } from "node:path";

import { OnnxqError } from "../error.js";
import type { Ask } from "../requests.js";
import type { Progress } from "../types.js";
import { Assets } from "./assets.js";
import { Generator } from "./generator.js";
import type { ToCalibration } from "./messages.js";
import { Observer } from "./observer.js";
import { cutText, writeTexts } from "./samples.js";
import { Session } from "./session.js";
import { StatisticsFile } from "./statistics-file.js";

// Of weights and Hessians.
const SLICE_BYTES = 2 ** 26;
// --memory is the budget of `quantize`, and can only raise this.
const HESSIAN_BYTES = 2 ** 30;

/** The model in 8 bits, whose text is as good a sample and takes a fraction of the time and memory. */
async function openDrafter(ask: Ask, model: string, folder: string, threads: number): Promise<Session> {
  try {
    const { models } = ask("quantize", { input: model, options: { output: folder, modes: ["q8"] } });
    return await Session.open(models[0]!.variants[0]!.path, model, threads);
  } catch (error) {
    if (!(error instanceof OnnxqError)) throw error;
    return Session.open(model, model, threads);
  }
}

/** Returns warnings. */
export async function gather(
  ask: Ask,
  job: ToCalibration,
  onProgress: (progress: Progress) => void,
): Promise<string[]> {
  const { input, samples, threads, scratch, ranges } = job;
  const paths = statSync(input).isDirectory() ? ask("contents", { input }).models.map(({ path }) => path) : [input];
  const models = paths.map((model) => {
    const assets = new Assets(model);
    return { model, assets, generator: new Generator(ask("inspect", { input: model }), assets) };
  });
  ask("writeGramModel", { output: `${scratch}/gram.onnx` });
  const gram = await Session.open(`${scratch}/gram.onnx`, "the product of Hessians", threads);
  const file = new StatisticsFile(job.output);
  const folder = `${scratch}/edited`;
  const warnings: string[] = [];

  for (const { model, assets, generator } of models) {
    // A text that the model writes counts half when it is written, and half when it is read.
    const written = job.text === undefined ? samples / 2 : 0;
    const report = (done: number): void => {
      onProgress({ stage: "calibrate", name: basename(model), done: Math.floor(done), total: samples });
    };
    report(0);
    let texts: number[][];
    if (job.text === undefined) {
      const drafter = await openDrafter(ask, model, folder, threads);
      texts = await writeTexts(drafter, generator, assets, samples, (count) => report(count / 2));
      await drafter.close();
    } else {
      texts = cutText(job.text, assets, samples);
    }
    // Repeats would pass for evidence.
    texts = [...new Map(texts.map((tokens) => [tokens.join(), tokens])).values()];

    const sliceBytes = generator.isMerged ? 0 : SLICE_BYTES;
    const shown = ask("instrument", { input: model, output: `${folder}/instrumented.onnx`, ranges, sliceBytes });
    if (!(shown.fingerprint in file.models)) {
      const memory = Math.max(job.memory, HESSIAN_BYTES);
      const reportShare = (share: number): void => report(written + share * (samples - written));
      const observer = new Observer(
        { model, generator, texts, file, gram, threads, memory, onProgress: reportShare },
        shown,
      );
      const source = job.text === undefined ? "text that the model wrote" : "your text";
      warnings.push(...(await observer.observe(`${texts.length} samples of ${source}`)));
    }
    rmSync(folder, { recursive: true });
  }
  await file.finish();
  return warnings;
}
