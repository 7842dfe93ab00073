// The loader that Emscripten writes for npm/core.
declare module "#emscripten" {
  interface Imports {
    instantiateWasm: (imports: WebAssembly.Imports, done: (instance: WebAssembly.Instance) => void) => void;
    answer: (request: string) => string;
    transfer: (isWrite: number, descriptor: number, bytes: Uint8Array, offset: number) => number;
  }

  interface Exports {
    _onnxq_request: (request: number) => number;
    _free: (address: number) => void;
    stringToNewUTF8: (text: string) => number;
    UTF8ToString: (address: number) => string;
  }

  export default function load(imports: Imports): Promise<Exports>;
}
