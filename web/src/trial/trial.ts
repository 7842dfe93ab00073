// Runs each part's float model and variants on each device, one after the other.
import { OnnxqError } from "onnxq";

import { messageOf, tellsOfMemory } from "../problem";
import type { ModelFile, Output, Part } from "../shrink";
import { DEVICES, devicesWith, obstacle, type Device, type Gpu } from "./devices";
import type { Material } from "./material";
import type { Metrics } from "./metrics";
import { Runtime } from "./runtime";
import type { Encoded, Samples } from "./samples";
import type { Recording } from "./worker";

export type Outcome =
  | { state: "waiting" | "running" }
  | { state: "skipped" | "failed"; reason: string }
  /** There are no metrics for the reference itself, nor if the float model ran nowhere. */
  | { state: "measured"; milliseconds: number; metrics?: Metrics };

/** One file on one device. */
export interface Attempt {
  file: ModelFile;
  device: Device;
  outcome: Outcome;
}

export interface PartTrial {
  part: Part;
  /** The float model's come first. */
  attempts: Attempt[];
  fed?: Omit<Samples, "samples"> & { unit: "run" | "token" };
}

export interface TrialControl {
  signal: AbortSignal;
  /** Each call gets a new list. */
  onChange: (trials: PartTrial[], status: { label: string; done: number; total: number }) => void;
}

/** The parts that Transformers.js loads, with an encoder before its decoder. */
function partsToTry(parts: Part[]): Part[] {
  const isMerged = parts.some(({ name }) => name === "decoder_model_merged");
  const rank = ({ name }: Part): number => Number(name !== "encoder_model");
  return parts
    .filter(({ name }) => !(isMerged && ["decoder_model", "decoder_with_past_model"].includes(name)))
    .sort((a, b) => rank(a) - rank(b));
}

function plan(part: Part, gpu: Gpu): PartTrial {
  const attempts = [part.float, ...part.variants].flatMap((file) =>
    devicesWith(gpu).map((device): Attempt => {
      const reason = obstacle(file, device, gpu);
      return { file, device, outcome: reason ? { state: "skipped", reason } : { state: "waiting" } };
    }),
  );
  return { part, attempts };
}

/** A model that fails is an outcome, not an error. */
export async function runTrial(
  { parts, files }: Output,
  material: Material,
  gpu: Gpu,
  control: TrialControl,
): Promise<PartTrial[]> {
  const trials = partsToTry(parts).map((part) => plan(part, gpu));
  const pending = trials.flatMap(({ attempts }) => attempts).filter(({ outcome }) => outcome.state === "waiting");
  const runtime = new Runtime(control.signal);
  let encoded: Encoded | undefined;
  try {
    for (const trial of trials) {
      const { name, inputs, outputs: ports, float } = trial.part;
      const made = await runtime
        .call("makeSamples", { inputs, outputs: ports, files, material, encoded })
        .catch((error: unknown) => {
          if (error instanceof OnnxqError) throw error;
          const reason = messageOf(error);
          throw new OnnxqError(
            tellsOfMemory(reason) ? "memory" : "input",
            `No inputs could be made for ${float.path}: ${reason}`,
          );
        });
      trial.fed = {
        description: made.description,
        isMadeUp: made.isMadeUp,
        unit: made.samples[0]?.tokens ? "token" : "run",
      };

      let reference: Recording | undefined;
      for (const attempt of trial.attempts.filter((one) => pending.includes(one))) {
        const { file, device } = attempt;
        attempt.outcome = { state: "running" };
        const label = `Running ${file.path} on ${DEVICES[device]}`;
        control.onChange(structuredClone(trials), { label, done: pending.indexOf(attempt), total: pending.length });
        try {
          const request = {
            files,
            file,
            device,
            ports,
            samples: (reference ?? made).samples,
            expected: reference?.outputs,
          };
          const { milliseconds, metrics, recording } = await runtime.call("measure", request);
          if (file === float) reference ??= recording;
          attempt.outcome = { state: "measured", milliseconds, metrics };
        } catch (error) {
          control.signal.throwIfAborted();
          attempt.outcome = { state: "failed", reason: messageOf(error) };
        }
      }
      if (name === "encoder_model" && reference) encoded = { ...made, outputs: reference.outputs };
    }
  } finally {
    runtime.close();
  }
  return trials;
}
