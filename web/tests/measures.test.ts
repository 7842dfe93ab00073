// The arithmetic behind the page's figures and its advice.
import assert from "node:assert/strict";
import { test } from "node:test";

import { formatBytes, formatTime } from "../src/format";
import type { Dtype } from "../src/shrink";
import { recommend, runtimeCalls, transformersOptions } from "../src/trial/advice";
import { obstacle, type Device } from "../src/trial/devices";
import { compare, verdictOf, type Metrics } from "../src/trial/metrics";
import { whisperFeatures } from "../src/trial/sound";
import type { Attempt } from "../src/trial/trial";

function measured(name: string, dims: number[], expected: number[], actual: number[], type = "float32"): Metrics {
  const run = (values: number[]) => [{ [name]: { dims, data: Float32Array.from(values) } }];
  const metrics = compare([{ name, type, shape: null }], run(expected), run(actual));
  return Object.fromEntries(
    Object.entries(metrics).map(([key, value]: [string, number]) => [key, Number(value.toFixed(4))]),
  );
}

test("logits are judged by their distributions", () => {
  // From (3/4, 1/4) to (1/4, 3/4) is ln(3) / 2 nats. The second row is only shifted.
  const odds = Math.log(3);
  assert.deepEqual(measured("logits", [2, 2], [odds, 0, 1, 2], [0, odds, 901, 902]), { kl: 0.2747, top1: 0.5 });
  assert.deepEqual(measured("logits", [1, 2, 1, 2], [odds, 1, 0, 2], [0, 901, odds, 902]), { kl: 0.2747, top1: 0.5 });
});

test("a class that the float model rules out may be very unlikely in a variant, but not likely", () => {
  assert.deepEqual(measured("logits", [1, 2], [1, -Infinity], [1, -65504]), { kl: 0, top1: 1 });
  assert.equal(measured("logits", [1, 2], [1, -Infinity], [1, 1]).kl, 0.6931);
});

test("other outputs are judged by direction and scale, or by equality", () => {
  assert.deepEqual(measured("states", [2, 2], [1, 0, 0, 1], [1, 0, 1, 0]), { cosine: 0.5, snr: 0 });
  assert.deepEqual(measured("logits", [1, 1], [10], [11]), { snr: 20 });
  assert.deepEqual(measured("labels", [4], [1, 2, 3, 4], [1, 2, 3, 5], "int64"), { equal: 0.75 });
  assert.equal(verdictOf(measured("states", [1, 2], [3, 4], [6, 8])), "poor");
});

test("a broken variant is never good", () => {
  assert.throws(() => measured("states", [1, 2], [1, 2], [1, NaN]), /"states" has NaN/);
  assert.throws(() => measured("logits", [1, 2], [1, 2], [Infinity, 2]), /"logits" has NaN or infinite/);
  assert.equal(verdictOf(measured("logits", [1, 2], [1, -Infinity], [1, NaN])), "poor");
  assert.equal(verdictOf(measured("states", [1, 2], [1, 2], [0, 0])), "poor");
  assert.throws(() => measured("states", [1, 2], [NaN, NaN], [1, 2]), /float model/);
  const run = (dims: number[]) => [{ y: { dims, data: new Float32Array(2) } }];
  assert.throws(
    () => compare([{ name: "y", type: "float32", shape: null }], run([1, 2]), run([2, 1])),
    /\[2, 1\], not \[1, 2\]/,
  );
});

test("the verdict is that of the worst measure", () => {
  const cases = [{ kl: 0.05 }, { kl: 0.06 }, { kl: 0.3 }, { cosine: 0.995, snr: 10 }, {}];
  assert.deepEqual(cases.map(verdictOf), ["good", "fair", "poor", "fair", undefined]);
});

function attempt(dtype: Dtype, bytes: number, device: Device, milliseconds: number, kl?: number): Attempt {
  const file = { dtype, bytes, path: `onnx/${dtype}.onnx`, dataFiles: [] };
  return { file, device, outcome: { state: "measured", milliseconds, metrics: kl === undefined ? undefined : { kl } } };
}

test("the advice is the smallest good file that is not much slower than float", () => {
  const [float, q8] = [attempt("fp32", 100, "wasm", 325), attempt("q8", 25, "wasm", 150, 0.01)];
  const [slow, rough] = [attempt("q4", 15, "wasm", 845, 0.02), attempt("q2", 9, "wasm", 100, 0.2)];
  const [floatOnGpu, q4OnGpu] = [attempt("fp32", 100, "webgpu", 30, 0), attempt("q4", 15, "webgpu", 40, 0.02)];
  assert.equal(recommend([float, q8, slow, rough]), q8);
  assert.equal(recommend([float, slow, rough]), float);
  assert.equal(recommend([float, floatOnGpu, q8]), floatOnGpu);
  assert.equal(recommend([float, floatOnGpu, q8, slow, q4OnGpu]), q4OnGpu);
  assert.equal(recommend([attempt("q8", 25, "wasm", 150)]), undefined);
});

test("the line to paste names each part's device, and data files", () => {
  const [q8, q4] = [attempt("q8", 1, "wasm", 1), attempt("q4", 1, "webgpu", 1)];
  assert.equal(
    transformersOptions([
      ["a", q8],
      ["b-1", q4],
    ]),
    '{ dtype: { a: "q8", "b-1": "q4" }, device: { a: "wasm", "b-1": "webgpu" } }',
  );
  assert.equal(
    runtimeCalls([["a", { ...q8, file: { ...q8.file, dataFiles: ["onnx/q8.onnx_data"] } }]]),
    'await ort.InferenceSession.create("onnx/q8.onnx", { executionProviders: ["wasm"], ' +
      'externalData: [{ path: "q8.onnx_data", data: "onnx/q8.onnx_data" }] });',
  );
});

test("a file beyond WebAssembly's memory is left to the GPU", () => {
  const [{ file }, gpu] = [attempt("fp16", 5e9, "wasm", 1), { isPresent: true, name: "", hasHalf: true } as const];
  assert.match(obstacle(file, "wasm", gpu) ?? "", /Too large/);
  assert.equal(obstacle(file, "webgpu", gpu), undefined);
});

test("Whisper's features are those of transformers", () => {
  const chirp = Float32Array.from({ length: 4000 }, (_, at) => 0.5 * Math.sin(at / 10 + (at / 70) ** 2));
  const { dims, data } = whisperFeatures(chirp, 80);
  assert.deepEqual(dims, [1, 80, 3000]);
  // Band, frame, and the value from WhisperFeatureExtractor.
  const expected = [
    [9, 0, 1.3588],
    [70, 0, -0.1443],
    [43, 10, 1.329],
    [63, 24, 1.2634],
    [40, 26, -0.343],
    [5, 2999, -0.6412],
  ] as const;
  for (const [band, frame, value] of expected) assert.ok(Math.abs((data[band * 3000 + frame] ?? NaN) - value) < 1e-3);
});

test("sizes and times are rounded before their unit is chosen", () => {
  assert.deepEqual([0, 999, 999_600, 137_400_000].map(formatBytes), ["0 B", "999 B", "1 MB", "137 MB"]);
  assert.deepEqual([0.0123, 12.3, 845, 999.7, 2240].map(formatTime), ["0.012 ms", "12 ms", "845 ms", "1 s", "2.2 s"]);
});
