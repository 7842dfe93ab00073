import { readFileSync } from "node:fs";

let compiled: Promise<WebAssembly.Module> | undefined;

/** Compiled once, so that later calls find its hot code optimised. Browsers load the same file. */
export function coreModule(): Promise<WebAssembly.Module> {
  return (compiled ??= WebAssembly.compile(readFileSync(new URL("../browser/onnxq.wasm", import.meta.url))));
}
