// node pipelines.js JOB.json RESULT.json
// Runs one pipeline of Transformers.js on that client's own build of onnxruntime-web, in WebAssembly or on WebGPU, and
// records what went in and out of its models. tests/convert/acceptance.py is the other end.

import { readFile, writeFile } from "node:fs/promises";
import v8 from "node:v8";
import { captureLog, importRuntime, provideWebGpu } from "../webgpu/host.js";

const RUNS_KEPT = 2;
const TEXT = "The lighthouse keeper lives in Paris.";
const GREEDY = { max_new_tokens: 3, do_sample: false };
const SOUND = Float32Array.from({ length: 16000 }, (_, i) => Math.sin(i / 9) * Math.sin(i / 900));

function picture(tjs) {
  const side = 224;
  return new tjs.RawImage(
    Uint8ClampedArray.from({ length: side * side * 3 }, (_, i) => (i * 7 + (i >> 9)) % 256),
    side,
    side,
    3,
  );
}

const CALLS = {
  "automatic-speech-recognition": (run) => run(SOUND, { ...GREEDY, language: "en", return_timestamps: "word" }),
  "feature-extraction": async (run) => (await run([TEXT, "Hello."], { pooling: "mean" })).dims,
  "fill-mask": (run) => run(`The capital of France is ${run.tokenizer.mask_token}.`, { top_k: 1 }),
  "image-classification": (run, tjs) => run(picture(tjs), { top_k: 1 }),
  "image-feature-extraction": async (run, tjs) => (await run(picture(tjs))).dims,
  "image-to-text": (run, tjs) => run(picture(tjs), GREEDY),
  "question-answering": (run) => run("Where does the keeper live?", TEXT),
  "text-classification": (run) => run(TEXT),
  "text-generation": (run) => run(TEXT, GREEDY),
  "text2text-generation": (run) => run(`translate English to German: ${TEXT}`, GREEDY),
  "token-classification": (run) => run(TEXT),
  "zero-shot-image-classification": (run, tjs) => run(picture(tjs), ["stripes", "a cat"]),
};

async function perform(tjs, job, options) {
  if (job.task !== "text-to-audio") return CALLS[job.task](await tjs.pipeline(job.task, job.model, options), tjs);
  // Version 3 has no pipeline for MusicGen.
  const tokenizer = await tjs.AutoTokenizer.from_pretrained(job.model);
  const model = await tjs.MusicgenForConditionalGeneration.from_pretrained(job.model, options);
  return (await model.generate({ ...tokenizer(TEXT), ...GREEDY, max_new_tokens: 12, guidance_scale: 3 })).dims;
}

function encode(tensors) {
  const one = ({ type, dims, data }) => ({
    type,
    dims,
    base64: Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64"),
  });
  return Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, one(tensor)]));
}

// Under Node the clients would take the native runtime, unless they find one under this symbol.
function offer(ort, provider, runs) {
  let loading = Promise.resolve();
  async function create(file, options) {
    // The client's own small graphs, such as the one for top-k, come as bytes.
    if (typeof file !== "string") return ort.InferenceSession.create(file, { executionProviders: ["wasm"] });
    // One at a time, as the clients load them in a browser.
    const own = { ...options, executionProviders: [provider] };
    const session = await (loading = loading.then(async () => ort.InferenceSession.create(await readFile(file), own)));
    const run = session.run.bind(session);
    let count = 0;
    session.run = async (feed) => {
      const inputs = Object.entries(feed).map(([name, one]) => [name, new ort.Tensor(one.type, one.data, one.dims)]);
      const outputs = await run(Object.fromEntries(inputs));
      if (count++ < RUNS_KEPT) runs.push({ file, feed: encode(feed), outputs: encode(outputs) });
      return outputs;
    };
    return session;
  }
  globalThis[Symbol.for("onnxruntime")] = { ...ort, InferenceSession: { create } };
}

const [jobFile, resultFile] = process.argv.slice(2);
const job = JSON.parse(await readFile(jobFile, "utf8"));
// Optimising the asyncify build takes V8 minutes.
for (const flag of ["--liftoff-only", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"]) v8.setFlagsFromString(flag);
await provideWebGpu(job.installed);
const log = captureLog();
const runs = [];
offer(await importRuntime(job.installed, job.client), job.provider, runs);
const tjs = await import(job.client);
Object.assign(tjs.env, { localModelPath: job.models, allowRemoteModels: false, useWasmCache: false });
const outcome = await perform(tjs, job, { dtype: job.dtype, device: "auto" }).then(
  (result) => ({ result, runs }),
  (error) => ({ error: `${error?.message ?? error} ${log.at(-1) ?? ""}` }),
);
await writeFile(resultFile, JSON.stringify(outcome));
process.exit(0);
