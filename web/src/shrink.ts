// Makes the variants of a source.
import { convert, inspect, quantize } from "onnxq";
import type { Control, InspectReport, Mode, QuantizeOptions, QuantizeReport, Result, Target } from "onnxq";

import { modesOf, type Choice } from "./choices";
import type { Files } from "./folder";
import { sum } from "./format";
import { isCheckpoint, isCompanion, type Source } from "./source";

export type Dtype = Mode | "fp32";

export interface ModelFile {
  dtype: Dtype;
  path: string;
  dataFiles: string[];
  bytes: number;
}

/** One model of a repository, such as its encoder. */
export interface Part extends Pick<InspectReport, "inputs" | "outputs"> {
  /** What Transformers.js calls it in a map of dtypes. */
  name: string;
  float: ModelFile;
  variants: ModelFile[];
}

export interface Output {
  name: string;
  report: QuantizeReport;
  parts: Part[];
  /** The variants, the float models, and the files that a client needs beside them. */
  files: Files;
}

export interface Sizes {
  float: number;
  byMode: Map<Mode, number>;
}

const run = (source: Source, options: QuantizeOptions): Promise<Result<QuantizeReport>> =>
  isCheckpoint(source) ? convert(source.files, { name: source.name, ...options }) : quantize(source.files, options);

/** Adds up the parts. */
export function sizesOf({ models }: QuantizeReport): Sizes {
  const byMode = new Map<Mode, number>();
  for (const { mode, bytes } of models.flatMap(({ variants }) => variants)) {
    byMode.set(mode, (byMode.get(mode) ?? 0) + bytes);
  }
  return { float: sum(models.map((model) => model.input_bytes)), byMode };
}

export async function predictSizes(source: Source, target: Target, control: Control): Promise<Sizes> {
  return sizesOf((await run(source, { modes: modesOf(target), target, dryRun: true, ...control })).report);
}

export const floatPaths = (parts: Part[]): string[] => parts.flatMap(({ float }) => [float.path, ...float.dataFiles]);

export async function shrink(source: Source, choice: Choice, control: Control): Promise<Output> {
  const { report, files: written } = await run(source, { ...choice, ...control });
  const parts: Part[] = [];
  for (const { input, variants } of report.models) {
    const float = source.models.get(input) ?? (await inspect(written, { entry: input, signal: control.signal }));
    parts.push({
      name: input.replace(/^onnx\/|\.onnx$/gi, ""),
      inputs: float.inputs,
      outputs: float.outputs,
      float: { dtype: "fp32", path: input, dataFiles: float.data_files, bytes: float.bytes },
      variants: variants.map(({ mode, path, data_files, bytes }) => ({
        dtype: mode,
        path,
        dataFiles: data_files,
        bytes,
      })),
    });
  }
  // A conversion writes the whole repository; quantizing writes only what is new.
  const floats = floatPaths(parts);
  const carried = isCheckpoint(source)
    ? []
    : Object.entries(source.files).filter(([path]) => isCompanion(path) || floats.includes(path));
  return { name: source.name, report, parts, files: { ...Object.fromEntries(carried), ...written } };
}
