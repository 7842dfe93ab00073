// How to feed a text generator, by the names that Hugging Face's exporters give its inputs.
import { Tensor } from "onnxruntime-node";

import { OnnxqError } from "../error.js";
import type { InspectReport, Port } from "../reports.js";
import type { Assets } from "./assets.js";
import type { Tensors } from "./session.js";

const isCache = ({ name }: Port): boolean => /^past[_.]/.test(name);

/** Rows of equal length. */
export type Tokens = readonly (readonly number[])[];

function integers(type: string, values: readonly number[], shape: number[]): Tensor {
  return type === "int32"
    ? new Tensor("int32", Int32Array.from(values), shape)
    : new Tensor("int64", BigInt64Array.from(values, BigInt), shape);
}

/** Undefined for an input that does not follow from the tokens. `start` of them are in the cache already. */
function stepInput(port: Port, tokens: Tokens, start: number): Tensor | undefined {
  const length = tokens[0]?.length ?? 0;
  const places = Array.from({ length: length - start }, (_, index) => start + index);
  const rows = (row: (tokens: readonly number[]) => readonly number[], width = places.length): Tensor =>
    integers(port.type, tokens.flatMap(row), [tokens.length, width]);
  if (port.name === "input_ids") return rows((row) => row.slice(start));
  if (port.name === "attention_mask") return rows((row) => row.map(() => 1), length);
  if (port.name === "position_ids") return rows(() => places);
  if (port.name === "token_type_ids") return rows(() => places.map(() => 0));
  if (port.name === "cache_position") return integers(port.type, places, [places.length]);
  if (port.name === "num_logits_to_keep") return integers(port.type, [0], []);
  if (port.name === "use_cache_branch") return new Tensor("bool", [start > 0], [1]);
  if (!isCache(port) || port.type !== "float32" || !port.shape) return undefined;
  const shape = port.shape.map((size, axis) => (typeof size === "number" ? size : axis === 0 ? tokens.length : 0));
  return new Tensor("float32", new Float32Array(shape.reduce((product, size) => product * size, 1)), shape);
}

export class Generator {
  readonly #inputs: Port[];

  /** Refuses any other kind of model. */
  constructor({ path, inputs, outputs }: InspectReport, assets: Assets) {
    this.#inputs = inputs;
    const ids = inputs.find(({ name }) => name === "input_ids");
    const foreign = inputs.find((port) => !stepInput(port, [[0]], 0));
    const predicts = outputs.some(({ name }) => name === "logits") && (this.hasCache || assets.isCausal);
    if (foreign || !predicts || !ids || typeof ids.shape?.[1] === "number") {
      throw new OnnxqError(
        "input",
        `${path}: the npm package calibrates only text generators, and this model ` +
          (foreign ? `takes ${JSON.stringify(foreign.name)}` : "does not predict the next token"),
        "leave --calibrate out, or use onnxq's Python package",
      );
    }
    if (/_with_past[^/]*$/.test(path)) {
      const hint = "give the path of the merged decoder alone, or use onnxq's Python package";
      throw new OnnxqError("input", `${path} can only continue a text, so it cannot be calibrated alone`, hint);
    }
  }

  get hasCache(): boolean {
    return this.#inputs.some(isCache);
  }

  /** Whether the first step and the later ones take different branches. */
  get isMerged(): boolean {
    return this.#inputs.some(({ name }) => name === "use_cache_branch");
  }

  get takesBatches(): boolean {
    return typeof this.#inputs.find(({ name }) => name === "input_ids")?.shape?.[0] !== "number";
  }

  /** The outputs that the next step reads. */
  get cacheOutputs(): string[] {
    return this.#inputs.filter(isCache).map(({ name }) => Generator.#outputFor(name));
  }

  /** With the outputs of the `previous` step, only the last token is new. */
  feed(tokens: Tokens, previous?: Tensors): Tensors {
    const start = previous && this.hasCache ? (tokens[0]?.length ?? 0) - 1 : 0;
    const feed: Tensors = {};
    for (const port of this.#inputs) {
      const value =
        previous && isCache(port) ? previous[Generator.#outputFor(port.name)] : stepInput(port, tokens, start);
      if (value) feed[port.name] = value;
    }
    return feed;
  }

  static #outputFor(input: string): string {
    return input.replace(/^past(_key_values)?/, "present");
  }
}
