// The functions of the API, in any workspace. The core works on paths, so bytes are given some and lose them again.
import { downloadModel, findCheckpoint } from "./checkpoints.js";
import { OnnxqError } from "./error.js";
import { coreOptions, isBytes } from "./options.js";
import type { Run } from "./requests.js";
import type { Api, Bytes, ConvertOptions, Input, QuantizeOptions, Result } from "./types.js";
import { staysInside, type Workspace } from "./workspace.js";

export type Verb = keyof Api;

function checkedName(name: string): string {
  if (staysInside(name)) return name;
  throw new OnnxqError(
    "usage",
    `${JSON.stringify(name)} is not a path within a folder`,
    'give one such as "onnx/model.onnx"',
  );
}

function without<Options extends object, Key extends keyof Options>(
  options: Options,
  ...keys: Key[]
): Omit<Options, Key> {
  return Object.fromEntries(Object.entries(options).filter(([key]) => !keys.includes(key as Key))) as Omit<
    Options,
    Key
  >;
}

class Call {
  readonly #workspace: Workspace;
  /** The folders whose paths mean nothing to the caller, with what messages call each. */
  readonly #hidden = new Map<string, string>();
  #collected: string | undefined;

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  async perform(verb: Verb, input: Input, options: ConvertOptions): Promise<unknown> {
    const { ask } = this.#workspace;
    if (verb === "convert") return this.#convert(input, options);
    if (verb === "download") return this.#download(input, options);
    const path = await this.#input(input, options.entry);
    if (verb === "inspect" || verb === "contents") return this.shown(await ask(verb, { input: path }));
    const run = await this.#run(path, options, typeof input === "string" ? undefined : "output");
    return this.#result(await ask(verb, run));
  }

  /** `value` without the scratch folder in any of its texts. */
  shown<Value>(value: Value): Value {
    const cleaned = (text: string): string =>
      [...this.#hidden].reduce(
        (rest, [folder, name]) => (rest === folder ? "" : rest.replaceAll(`${folder}/`, "").replaceAll(folder, name)),
        text,
      );
    return JSON.parse(JSON.stringify(value), (_, part: unknown) =>
      typeof part === "string" ? cleaned(part) : part,
    ) as Value;
  }

  #folder(path: string, name: string): string {
    const folder = `${this.#workspace.scratch()}/${path}`;
    this.#hidden.set(folder, name);
    return folder;
  }

  async #input(input: Input, entry: string | undefined): Promise<string> {
    if (typeof input === "string") return this.#workspace.path(input);
    const single = isBytes(input) ? (input instanceof File ? input.name : "model.onnx") : undefined;
    const files: [string, unknown][] =
      single === undefined ? Object.entries(Object(input) as object) : [[single, input]];
    if (files.length === 0) throw new OnnxqError("usage", "the input is not a path, bytes, or an object of files");
    const folder = this.#folder("input", "the input");
    for (const [name, bytes] of files) {
      if (!isBytes(bytes)) throw new OnnxqError("usage", `the input's ${JSON.stringify(name)} is not a Blob or bytes`);
      await this.#workspace.put(`${folder}/${checkedName(name)}`, bytes);
    }
    const within = single ?? entry;
    return within ? `${folder}/${checkedName(within)}` : folder;
  }

  async #optionFile(name: string, file: string | Bytes | undefined): Promise<string | undefined> {
    if (!isBytes(file)) return typeof file === "string" ? this.#workspace.path(file) : file;
    const path = `${this.#folder("options", "the options")}/${name}`;
    await this.#workspace.put(path, file);
    return path;
  }

  /** Without an `output` option, the output goes to the result's files, in a folder of the name `collectedAs`. */
  async #run(input: string, options: QuantizeOptions, collectedAs: string | undefined): Promise<Run> {
    const { calibrate, data, samples, output, saveRecipe } = options;
    if (output === undefined && collectedAs !== undefined) {
      this.#collected = this.#folder(`output/${checkedName(collectedAs)}`, "the output");
    }
    const outputPath = (path: string | undefined): string | undefined => {
      if (path === undefined) return undefined;
      return this.#collected === undefined ? this.#workspace.path(path) : `${this.#collected}/${checkedName(path)}`;
    };
    const run: Run = {
      input,
      options: coreOptions({
        ...without(options, "onProgress", "signal", "entry", "calibrate", "data", "samples"),
        output: this.#collected ?? outputPath(output),
        saveRecipe: outputPath(saveRecipe),
        config: await this.#optionFile("quantize_config.json", options.config),
        recipe: await this.#optionFile("recipe.json", options.recipe),
        calibration: await this.#optionFile("calibration.safetensors", options.calibration),
      }),
    };
    if (!calibrate) {
      if ((data ?? samples) === undefined) return run;
      throw new OnnxqError("usage", "data and samples are only for calibrate", "add calibrate, or leave them out");
    }
    if (samples !== undefined && !(Number.isInteger(samples) && samples > 0 && samples < 2 ** 31)) {
      throw new OnnxqError("usage", `samples is ${samples}`, "give a whole number, 1 or more");
    }
    return { ...run, calibrate: { data: await this.#optionFile("data.txt", data), samples } };
  }

  async #result<Report>(report: Report): Promise<Result<Report>> {
    return { report: this.shown(report), files: this.#collected ? await this.#workspace.take(this.#collected) : {} };
  }

  async #convert(input: Input, options: ConvertOptions): Promise<unknown> {
    const { task, float, floatOnly, name = "model" } = options;
    const rest = without(options, "task", "float", "floatOnly", "name", "revision", "accessToken", "hubUrl");
    const run = await this.#run("", rest, name);
    await this.#workspace.ask("checkConvert", run);
    const { folder, baseModel } =
      typeof input === "string"
        ? await findCheckpoint(this.#workspace, input, options)
        : { folder: await this.#input(input, options.entry), baseModel: "" };
    if (baseModel !== "") this.#hidden.set(folder, baseModel);
    return this.#result(
      await this.#workspace.ask("convert", { ...run, input: folder, task, float, floatOnly, baseModel }),
    );
  }

  async #download(model: Input, options: ConvertOptions): Promise<Record<string, Blob>> {
    if (typeof model !== "string")
      throw new OnnxqError("usage", "download takes a name or URL on the Hugging Face Hub");
    const { folder, files } = await downloadModel(this.#workspace, model, options, true);
    return this.#workspace.take(folder, files);
  }
}

export async function perform(
  workspace: Workspace,
  verb: Verb,
  input: Input,
  options: ConvertOptions,
): Promise<unknown> {
  const call = new Call(workspace);
  try {
    return await call.perform(verb, input, options);
  } catch (error) {
    if (!(error instanceof OnnxqError)) throw error;
    throw new OnnxqError(error.kind, call.shown(error.message), call.shown(error.hint));
  }
}
