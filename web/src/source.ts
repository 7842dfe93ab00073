// Finds out what a folder holds, and whether onnxq can work on it.
import { contents, convert, download, inspect, OnnxqError } from "onnxq";
import type { Control, HubOptions, InspectReport } from "onnxq";

import { baseName, parentOf, type Files, type Folder } from "./folder";
import { checkpointFootprint, modelFootprint, type Footprint } from "./footprint";

export interface Source extends Folder {
  /** The float ONNX models by their paths. A checkpoint has none. */
  models: Map<string, InspectReport>;
  footprints: Footprint[];
  notes: string[];
}

export const isCheckpoint = (source: Source): boolean => source.models.size === 0;

/** Whether a client may need this file beside the models: a config, a vocabulary, a voice. */
export const isCompanion = (path: string): boolean =>
  /\.(json|txt|model|spm|jinja|md|tiktoken)$|^voices\/|^licen[cs]e$/i.test(path) && !path.endsWith(".index.json");

/** Moves the models of an export into onnx/, where Transformers.js looks for them. */
const asRepository = (files: Files): Files =>
  Object.fromEntries(Object.entries(files).map(([path, file]) => [isCompanion(path) ? path : `onnx/${path}`, file]));

function nothingToOpen({ name, files }: Folder, notes: string[]): OnnxqError {
  const paths = Object.keys(files).sort();
  const found = paths.slice(0, 4).join(", ") + (paths.length > 4 ? " and more" : "");
  return new OnnxqError(
    "input",
    [`"${name}" has neither a float ONNX model nor a checkpoint. Found: ${found}.`, ...notes].join("\n"),
    "Give a float .onnx file with its data files, or a folder with config.json and model.safetensors. " +
      "A name such as model_q4.onnx marks a model that is quantized already.",
  );
}

/** Float ONNX models win over a checkpoint beside them. */
export async function openFolder(folder: Folder, control: Control): Promise<Source> {
  const { name, files } = folder;
  if (Object.keys(files).length === 0) {
    const hint =
      "Browsers leave out symbolic links, such as those of the Hugging Face cache. Give a copy of the files.";
    throw new OnnxqError("input", "The folder has no files.", hint);
  }
  const { checkpoint, models, notes } = await contents(files, control);
  if (models.length === 0) {
    if (!checkpoint) throw nothingToOpen(folder, notes);
    // Refuses a damaged file or an unknown architecture now, before the visitor has chosen anything.
    await convert(files, { floatOnly: true, dryRun: true, ...control });
    return { name, files, models: new Map(), footprints: [await checkpointFootprint(files)], notes };
  }
  const reports = new Map<string, InspectReport>();
  const isExport = "config.json" in files && models.every(({ path }) => parentOf(path) === "");
  const arranged = isExport ? asRepository(files) : files;
  for (const { path } of models) {
    const entry = isExport ? `onnx/${path}` : path;
    reports.set(entry, await inspect(arranged, { entry, ...control }));
  }
  return { name, files: arranged, models: reports, footprints: [...reports.values()].map(modelFootprint), notes };
}

/** `model` is a name such as "owner/model", or the address of its page. */
export async function openFromHub(model: string, options: HubOptions): Promise<Source> {
  const files = await download(model, options);
  const name = baseName(model.replace(/[?#].*|\/(tree|blob|resolve)\/.*|\/+$/g, ""));
  return openFolder({ name, files }, { signal: options.signal, onProgress: options.onProgress });
}
