// The worker in which models run. It answers one request at a time.
import { env } from "onnxruntime-web/webgpu";
import type { Port } from "onnxq";

import type { Files } from "../folder";
import { messageOf } from "../problem";
import type { ModelFile } from "../shrink";
import type { Device } from "./devices";
import { compare, type Metrics } from "./metrics";
import { Model } from "./model";
import { makeSamples, type Sample, type SamplesRequest } from "./samples";
import type { Tensors } from "./tensors";

/** Whole samples, and a model's outputs for each of their runs. */
export interface Recording {
  samples: Sample[];
  outputs: Tensors[];
}

interface MeasureRequest {
  files: Files;
  file: ModelFile;
  device: Device;
  ports: Port[];
  samples: Sample[];
  expected?: Tensors[];
}

interface Measurement {
  milliseconds: number;
  /** With outputs to expect there are metrics, and without them a recording. */
  metrics?: Metrics;
  recording?: Recording;
}

async function measure({ files, file, device, ports, samples: given, expected }: MeasureRequest): Promise<Measurement> {
  const model = await Model.load(files, file, device, ports);
  const { samples, outputs }: Recording = { samples: [], outputs: [] };
  for (const sample of given) samples.push(await model.complete(sample));
  for (const sample of samples) outputs.push(...(await model.play(sample)).map((step) => step.outputs));
  const milliseconds = samples[0] ? await model.time(samples[0]) : NaN;
  await model.release();
  return expected
    ? { milliseconds, metrics: compare(ports, expected, outputs) }
    : { milliseconds, recording: { samples, outputs } };
}

const verbs = { makeSamples, measure };

export type Verbs = typeof verbs;
export type Answer = { result: unknown } | { error: string };

env.wasm.wasmPaths = new URL(".", import.meta.url).href;
env.wasm.numThreads = 1;
env.logLevel = "error";

onmessage = async ({ data: [verb, request] }: MessageEvent<[keyof Verbs, SamplesRequest & MeasureRequest]>) => {
  try {
    postMessage({ result: await verbs[verb](request) } satisfies Answer);
  } catch (error) {
    postMessage({ error: messageOf(error) } satisfies Answer);
  }
};
