// Which files of a repository on the Hub are needed, and where a checkpoint is.
import { OnnxqError } from "./error.js";
import type { Repository } from "./hub.js";
import type { Checkpoint } from "./requests.js";
import type { HubOptions } from "./types.js";
import type { Workspace } from "./workspace.js";

const WEIGHTS = "model.safetensors";
const SHARD_INDEX = "model.safetensors.index.json";

async function checkpointFiles(repository: Repository): Promise<string[]> {
  if (!repository.files.has("config.json")) return [];
  if (repository.files.has(WEIGHTS)) return [WEIGHTS];
  if (!repository.files.has(SHARD_INDEX)) return [];
  const parts: Uint8Array<ArrayBuffer>[] = [];
  for await (const part of repository.read(SHARD_INDEX)) parts.push(part);
  repository.receivedBytes = 0;
  // The core parses the index, and says if it is damaged or a shard is missing.
  const index = await new Blob(parts).text();
  const shards = [...repository.files.keys()].filter((file) => index.includes(JSON.stringify(file)));
  return [SHARD_INDEX, ...shards];
}

function withDataFiles(model: string, files: readonly string[]): string[] {
  return files.filter((file) => file.startsWith(model) && /^([._]data(_\d+)?)?$/.test(file.slice(model.length)));
}

/** Gets the checkpoint with its companions or, failing that and if `takesOnnx`, the float ONNX models with theirs. */
export async function downloadModel(
  workspace: Workspace,
  model: string,
  options: HubOptions,
  takesOnnx: boolean,
): Promise<Checkpoint & { files: string[] }> {
  const { Repository } = await import("./hub.js");
  const repository = new Repository(model, workspace.hubOptions(options));
  await repository.list();
  const names = [...repository.files.keys()];
  const { models, companions } = await workspace.ask("classify", { files: names });
  let weights = await checkpointFiles(repository);
  if (weights.length === 0 && takesOnnx) weights = models.flatMap(({ path }) => withDataFiles(path, names));
  if (weights.length === 0) {
    throw new OnnxqError(
      "input",
      `${repository.name} has no config.json with ${WEIGHTS}${takesOnnx ? ", and no float ONNX model" : ""}`,
      models.length > 0
        ? "it has ONNX models: download them, and use `onnxq quantize`"
        : "the exporter in onnxq's Python package takes more models",
    );
  }
  const files = [...new Set([...companions, ...names.filter((name) => name === "model_index.json"), ...weights])];
  const total = files.reduce((sum, file) => sum + (repository.files.get(file) ?? 0), 0);
  repository.onBytes = (name) => {
    workspace.onProgress({ stage: "download", name, done: repository.receivedBytes, total });
  };
  return { folder: await workspace.fetch(repository, files), baseModel: repository.name, files };
}

/** `model` is a folder, or a name or URL on the Hub. */
export async function findCheckpoint(workspace: Workspace, model: string, options: HubOptions): Promise<Checkpoint> {
  const kind = workspace.kindOf(model);
  if (kind === undefined) return downloadModel(workspace, model, options, false);
  if (kind === "file") {
    throw new OnnxqError(
      "input",
      `${model} is a file`,
      "give the model's folder; for one ONNX file use `onnxq quantize`",
    );
  }
  if (options.revision !== undefined) {
    throw new OnnxqError("usage", `--revision applies to the Hub, but ${model} is a folder`, "leave --revision out");
  }
  return { folder: workspace.path(model), baseModel: "" };
}
