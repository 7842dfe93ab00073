// node serve.mjs wasm|webgpu|cpu RUNTIME_PACKAGE [WEBGPU_PACKAGE]
// Runs models for onnxq in the runtime of Transformers.js. _measure/apart/wire.py describes the messages.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import v8 from "node:v8";

const ARRAYS = {
  bool: Uint8Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};
const MARK_LENGTH = "onnxq 000000000\n".length;
// The runtime only logs these, and returns garbage.
const GPU_ERROR = /uncaptured|validation error|Invalid (Compute|Shader)/i;

const [device, runtimePackage, webgpuPackage] = process.argv.slice(2);
const log = [];
for (const level of ["log", "debug", "info", "warn", "error"]) {
  console[level] = (...words) => log.push(words.join(" "));
}

function read(size) {
  const bytes = new Uint8Array(size);
  for (let done = 0, count; done < size; done += count) {
    count = fs.readSync(0, bytes, done, Math.min(size - done, 1 << 30), null);
    if (count === 0) process.exit(0);
  }
  return bytes;
}

const readText = (size) => new TextDecoder().decode(read(size));

function readTensor(ort, { type, shape, texts }) {
  if (texts) return new ort.Tensor("string", texts, shape);
  const size = shape.reduce((product, axis) => product * axis, ARRAYS[type].BYTES_PER_ELEMENT);
  return new ort.Tensor(type, new ARRAYS[type](read(size).buffer), shape);
}

function send(reply, outputs = {}) {
  const numeric = Object.entries(outputs).filter(([, tensor]) => tensor.type in ARRAYS);
  const tensors = numeric.map(([name, { type, dims }]) => ({ name, type, shape: dims }));
  const text = Buffer.from(JSON.stringify({ ...reply, tensors }));
  fs.writeFileSync(1, `onnxq ${String(text.length).padStart(9, "0")}\n${text}`);
  for (const [, { data }] of numeric) {
    fs.writeFileSync(1, new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  }
}

const importFile = (file) => import(pathToFileURL(file));
const entryOf = (folder) => createRequire(path.join(folder, "package.json")).resolve(path.basename(folder));

/** Gives Node a browser's navigator.gpu, and returns whether its adapter is software. */
async function provideWebGpu() {
  const { create, globals } = await importFile(entryOf(webgpuPackage));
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
  if (!adapter) throw new Error("Node finds no WebGPU adapter");
  const { isFallbackAdapter, architecture, device: name } = adapter.info;
  return isFallbackAdapter || /software|llvmpipe|swiftshader/i.test(`${architecture} ${name}`);
}

/** The build that Transformers.js takes in a browser. A plain import under Node would get one with other kernels. */
async function importWebRuntime() {
  const dist = path.join(runtimePackage, "dist");
  const glueOf = (flavour) => path.join(dist, `ort-wasm-simd-threaded.${flavour}`);
  const isVersion4 = fs.existsSync(`${glueOf("asyncify")}.wasm`);
  const [bundle, glue] = isVersion4 ? ["ort.webgpu.min.mjs", glueOf("asyncify")] : ["ort.min.mjs", glueOf("jsep")];
  const ort = await importFile(path.join(dist, bundle));
  ort.env.wasm.wasmPaths = { mjs: pathToFileURL(`${glue}.mjs`).href };
  ort.env.wasm.wasmBinary = fs.readFileSync(`${glue}.wasm`);
  ort.env.wasm.numThreads = 1; // as on a page without cross-origin isolation
  return ort;
}

function load(ort, { file, dataFiles, threads }) {
  const options = { executionProviders: [device], logSeverityLevel: 3 };
  if (device === "cpu") return ort.InferenceSession.create(file, { ...options, intraOpNumThreads: threads });
  const externalData = dataFiles.map((one) => ({
    path: path.relative(path.dirname(file), one),
    data: fs.readFileSync(one),
  }));
  return ort.InferenceSession.create(fs.readFileSync(file), { ...options, externalData });
}

let ort, software, session;
let last = {};

async function answer(request) {
  if (!ort) {
    software = device === "webgpu" && (await provideWebGpu());
    // Nothing is timed on an emulated GPU, which needs the cores that V8 would take to optimise.
    if (software) for (const flag of ["--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]) v8.setFlagsFromString(flag);
    ort = device === "cpu" ? createRequire(import.meta.url)(runtimePackage) : await importWebRuntime();
  }
  const feed = Object.fromEntries(request.tensors.map((one) => [one.name, readTensor(ort, one)]));
  for (const [name, [side, source]] of Object.entries(request.reuse ?? {})) feed[name] = last[side][source];
  last = { feed };
  const start = performance.now();
  if (request.do === "run") last.outputs = await session.run(feed, request.outputs);
  else if (request.do === "load") session = await load(ort, request);
  else if (request.do === "unload") await session.release();
  const seconds = (performance.now() - start) / 1000;
  const complaint = log.splice(0).find((line) => GPU_ERROR.test(line));
  if (complaint) throw new Error(complaint);
  send({ seconds, software }, last.outputs);
}

// With nothing else to wait for, Node would wait for V8 to optimise the whole runtime, which takes minutes.
setInterval(() => {}, 1000);
for (;;) {
  const request = JSON.parse(readText(Number(readText(MARK_LENGTH).split(" ")[1])));
  // Version 3 may throw a bare number, and log the reason.
  await answer(request).catch((error) => send({ error: error?.message ?? `${error} ${log.join(" ")}`.trim() }));
}
