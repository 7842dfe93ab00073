// The files that come with a model: its configurations and its tokenizer.
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

import { Tokenizer } from "@huggingface/tokenizers";

import { OnnxqError } from "../error.js";
import { messageOf } from "../failure.js";

type Json = Partial<Record<string, unknown>>;

/** Looks beside the model, and in the repository's root when the model is in its onnx folder. */
export class Assets {
  readonly #folders: string[];
  readonly #config: Json;
  readonly #generation: Json;
  readonly #tokenizer: Tokenizer | undefined;
  /** Those that mark an end, a turn of a chat and the like. */
  readonly specialTokens: number[];

  constructor(readonly model: string) {
    const folder = dirname(resolve(model));
    this.#folders = basename(folder) === "onnx" ? [folder, dirname(folder)] : [folder];
    this.#config = this.#read("config.json", (json) => json) ?? {};
    this.#generation = this.#read("generation_config.json", (json) => json) ?? {};
    [this.#tokenizer, this.specialTokens] = this.#read("tokenizer.json", (json): [Tokenizer, number[]] => {
      const added = (json.added_tokens ?? []) as { id: number; special?: boolean }[];
      return [new Tokenizer(json, {}), added.filter(({ special }) => special).map(({ id }) => id)];
    }) ?? [undefined, []];
  }

  get isCausal(): boolean {
    return /CausalLM|LMHeadModel/.test(JSON.stringify(this.#config.architectures ?? []));
  }

  get hasTokenizer(): boolean {
    return this.#tokenizer !== undefined;
  }

  get startToken(): number {
    return this.#setting("bos_token_id") ?? 0;
  }

  get mostTokens(): number {
    return Math.min(this.#setting("max_position_embeddings") ?? Infinity, this.#setting("n_positions") ?? Infinity);
  }

  /** The tokens of a text that goes on, so without a closing one. Empty if there is no tokenizer. */
  tokenize(text: string): number[] {
    const tokens = this.#tokenizer?.encode(text).ids ?? [];
    return tokens.slice(0, tokens.findLastIndex((token) => !this.specialTokens.includes(token)) + 1);
  }

  #setting(key: string): number | undefined {
    const places = [this.#generation, this.#config.text_config as Json | undefined, this.#config];
    return places.map((place) => place?.[key]).find((value) => typeof value === "number");
  }

  #read<Result>(name: string, use: (json: Json) => Result): Result | undefined {
    const file = this.#folders.map((folder) => join(folder, name)).find(existsSync);
    try {
      return file === undefined ? undefined : use(JSON.parse(new TextDecoder().decode(readFileSync(file))) as Json);
    } catch (error) {
      throw new OnnxqError(
        "input",
        `${String(file)} cannot be read: ${messageOf(error)}`,
        "download or export it again",
      );
    }
  }
}
