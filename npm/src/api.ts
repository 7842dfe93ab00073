import type { Api, ConvertOptions, Input } from "./types.js";
import type { Verb } from "./verbs.js";

export function apiOf(call: (verb: Verb, input: Input, options: ConvertOptions) => Promise<unknown>): Api {
  const named =
    <Result>(verb: Verb) =>
    (input: Input, options: ConvertOptions = {}) =>
      call(verb, input, options) as Promise<Result>;
  return {
    quantize: named("quantize"),
    optimize: named("optimize"),
    convert: named("convert"),
    inspect: named("inspect"),
    contents: named("contents"),
    download: named("download"),
  };
}
