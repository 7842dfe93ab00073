// Makes Node look enough like a browser for the builds of onnxruntime-web that Transformers.js imports.
import fs from "node:fs";
import path from "node:path";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

// A plain import under Node would get another build, with other kernels.
const BUILDS = {
  tjs3: { name: "ort3", bundle: "ort.min.mjs", flavour: "jsep" },
  tjs4: { name: "ort4", bundle: "ort.webgpu.min.mjs", flavour: "asyncify" },
};

const importFile = (file) => import(pathToFileURL(file));

/** Sends all that the runtime prints to the returned array of lines. */
export function captureLog() {
  const log = [];
  for (const level of ["log", "debug", "info", "warn", "error"]) {
    console[level] = (...words) => log.push(words.join(" "));
  }
  const { writeSync } = fs;
  fs.writeSync = (descriptor, data, ...rest) =>
    descriptor <= 2 && typeof data === "string" ? log.push(data.trimEnd()) : writeSync(descriptor, data, ...rest);
  return log;
}

/** Defines navigator.gpu and the WebGPU classes, from the packages in the folder `installed`. */
export async function provideWebGpu(installed) {
  const { create, globals } = await importFile(createRequire(path.join(installed, "package.json")).resolve("webgpu"));
  Object.assign(globalThis, globals);
  // Dawn's binding refuses views of shared memory, which browsers accept.
  const { writeBuffer } = globals.GPUQueue.prototype;
  globals.GPUQueue.prototype.writeBuffer = function (buffer, at, data, offset = 0, size = undefined) {
    const view = ArrayBuffer.isView(data) ? data : new Uint8Array(data);
    writeBuffer.call(this, buffer, at, view.slice(offset, size === undefined ? undefined : offset + size));
  };
  const gpu = create([]);
  Object.defineProperty(globalThis, "navigator", { value: { gpu, userAgent: "", hardwareConcurrency: 1 } });
  const adapter = await gpu.requestAdapter();
  if (!adapter?.features.has("shader-f16")) {
    throw new Error("no WebGPU adapter with float16: is the Vulkan loader (Debian: libvulkan1) installed?");
  }
  return globals;
}

export async function importRuntime(installed, client) {
  const { name, bundle, flavour } = BUILDS[client];
  const dist = path.join(installed, "node_modules", name, "dist");
  const ort = await importFile(path.join(dist, bundle));
  const glue = path.join(dist, `ort-wasm-simd-threaded.${flavour}`);
  ort.env.wasm.wasmPaths = { mjs: `${glue}.mjs` };
  ort.env.wasm.wasmBinary = fs.readFileSync(`${glue}.wasm`);
  ort.env.wasm.numThreads = 1;
  return ort;
}
