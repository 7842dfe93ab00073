// node serve.js INSTALLED CLIENT REPLY_DESCRIPTOR [timed|counting]
// Runs one model for each line of JSON on standard input, and answers with one line. web_runtime.py is the other end.
import fs from "node:fs";
import path from "node:path";
import readline from "node:readline";
import v8 from "node:v8";
import { captureLog, importRuntime, provideWebGpu } from "./host.js";
import { meter } from "./meter.js";

const ARRAYS = {
  bool: Uint8Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
};
// Reason 2 is a device that was destroyed on purpose.
const GPU_ERROR = /uncaptured|uncaught|validation error|device lost \((?!2)|Invalid (Compute|Shader)/i;

const [installed, client, replies, purpose] = process.argv.slice(2);
const timed = purpose === "timed";
if (!timed) {
  // Optimising the asyncify build takes V8 minutes.
  for (const flag of ["--liftoff-only", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]) v8.setFlagsFromString(flag);
}
const takeCounts = meter(await provideWebGpu(installed), purpose === "counting");
const log = captureLog();
const ort = await importRuntime(installed, client);
// Only the verbose log says where nodes are placed.
ort.env.logLevel = timed ? "error" : "verbose";

function decode({ type, dims, base64 }) {
  return new ort.Tensor(type, new ARRAYS[type](new Uint8Array(Buffer.from(base64, "base64")).buffer), dims);
}

function encode({ type, dims, data }) {
  return { type, dims, base64: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64") };
}

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v)]));

/** The operators that the log places on the CPU, or null if it places all of them there. */
function operatorsOnCpu(lines) {
  if (lines.some((line) => line.includes("All nodes placed on [CPU"))) return null;
  const operators = [];
  let provider = "";
  for (const line of lines) {
    provider = line.match(/placed on \[(\w+)\]/)?.[1] ?? provider;
    const operator = line.match(/VerifyEachNodeIsAssignedToAnEp\]\s+(\w+) \(.*\)/)?.[1];
    if (operator && provider.startsWith("CPU")) operators.push(operator);
  }
  return operators;
}

/** Empties the log, and throws if the GPU has complained: the runtime would return garbage and say nothing. */
function takeLog() {
  const lines = log.splice(0);
  const complaint = lines.find((line) => GPU_ERROR.test(line));
  if (complaint) throw new Error(complaint);
  return lines;
}

async function timeOf(action) {
  const start = performance.now();
  const result = await action();
  return [result, (performance.now() - start) / 1000];
}

function createSession({ model, dataFiles, provider, optimise, cache }) {
  const onGpu = provider === "webgpu";
  const bytes = fs.readFileSync(model);
  const options = {
    executionProviders: [provider],
    graphOptimizationLevel: optimise,
    externalData: dataFiles.map((file) => ({ path: path.basename(file), data: fs.readFileSync(file) })),
    logSeverityLevel: onGpu ? 0 : 3,
    logVerbosityLevel: onGpu ? 1 : 0,
  };
  // Transformers.js leaves the cache on the GPU in the same way.
  if (onGpu && Object.keys(cache).length > 0) {
    options.preferredOutputLocation = Object.fromEntries(Object.values(cache).map((name) => [name, "gpu-buffer"]));
  }
  return timeOf(() => ort.InferenceSession.create(bytes, options));
}

async function runFeed(session, feed, repeats) {
  const [outputs, first] = await timeOf(() => session.run(feed, { logSeverityLevel: 3 }));
  const counts = takeCounts();
  // Version 4 leaves its pipelines unlabelled, but logs each program that it starts.
  const started = takeLog().flatMap((line) => line.match(/Starting program "(\w+)/)?.[1] ?? []);
  if (started.length === counts.shaders.length) counts.shaders = started;
  let seconds = first;
  for (let repeat = 1; repeat < repeats; repeat++) {
    seconds = Math.min(seconds, (await timeOf(() => session.run(feed, { logSeverityLevel: 3 })))[1]);
  }
  takeCounts();
  takeLog();
  return { outputs, seconds, ...counts };
}

async function runJob(job) {
  log.length = 0;
  const bytesBefore = takeCounts().bytes;
  const [session, loadSeconds] = await createSession(job);
  const onCpu = operatorsOnCpu(takeLog());
  const gpuBytes = takeCounts().bytes - bytesBefore;
  const carried = {};
  const runs = [];
  for (const given of job.feeds) {
    const feed = { ...carried, ...mapValues(given, decode) };
    const { outputs, seconds, shaders, readbacks } = await runFeed(session, feed, job.repeats);
    for (const [input, output] of Object.entries(job.cache)) {
      // After the first step, a merged decoder returns an empty cache for the encoder's keys and values.
      if (outputs[output].size > 0 || !carried[input]) carried[input] = outputs[output];
    }
    for (const output of Object.values(job.cache)) delete outputs[output];
    runs.push({ outputs: mapValues(outputs, encode), seconds, shaders, readbacks });
  }
  await session.release();
  return { runs, loadSeconds, onCpu, gpuBytes };
}

for await (const line of readline.createInterface({ input: process.stdin })) {
  const reply = await runJob(JSON.parse(line)).catch((error) => {
    // Version 3 may throw a bare number, and log the reason.
    const hint = log.find((logged) => GPU_ERROR.test(logged) || /\[E[:,]|\bError\b/.test(logged));
    return { error: `${error?.message ?? error}${hint ? `\n${hint}` : ""}` };
  });
  fs.writeFileSync(Number(replies), Buffer.from(`${JSON.stringify(reply)}\n`));
}
process.exit(0);
