import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { convert, type ConvertOptions, quantize } from "onnxq";
import { InferenceSession, Tensor } from "onnxruntime-node";

import { draw } from "../src/calibrate/samples.js";
import { Channels } from "../src/calibrate/sums.js";
import { hashes, LLAMA, near, PLAIN, refuses, scratch, start } from "./support.js";

const LINES = Array.from({ length: 40 }, (_, line) => `Line ${line ** 3} says that a quick brown fox jumps.`);

async function logits(model: Blob): Promise<Float32Array> {
  const session = await InferenceSession.create(new Uint8Array(await model.arrayBuffer()), { logSeverityLevel: 3 });
  const ids = Array.from(Buffer.from("Nobody has shown it these words."), (code) => code - 31);
  const row = (values: number[]) => new Tensor("int64", values, [1, ids.length]);
  const feed: Record<string, Tensor> = {
    input_ids: row(ids),
    attention_mask: row(ids.map(() => 1)),
    position_ids: row([...ids.keys()]),
  };
  const cache = new Tensor("float32", [], [1, 4, 0, 16]);
  const outputs = await session.run(Object.fromEntries(session.inputNames.map((name) => [name, feed[name] ?? cache])));
  return outputs.logits!.data as Float32Array;
}

async function q4Error(options: ConvertOptions): Promise<number> {
  const { files } = await convert(LLAMA, { modes: ["q4", "q4f16"], ...options });
  const [exact, rounded] = [await logits(files["onnx/model.onnx"]!), await logits(files["onnx/model_q4.onnx"]!)];
  return Math.hypot(...exact.map((value, index) => value - rounded[index]!));
}

test("q4 comes closer, on the model's own text and on the user's", async () => {
  const plain = await q4Error({});
  for (const data of [undefined, new Blob([LINES.join("\n")])]) {
    const calibrated = await q4Error({ calibrate: true, samples: 32, data, threads: 1 });
    assert.ok(calibrated < 0.75 * plain, `${calibrated} against ${plain}`);
  }
});

test("a text gives the same model however its lines were saved", async (t) => {
  const folder = scratch(t);
  await convert(LLAMA, { output: `${folder}/float`, floatOnly: true });
  const texts = { "clean.txt": LINES.join("\n"), "SAVED.TXT": `\ufeff${LINES.join("\r\n\r\n")}\r` };
  for (const [name, text] of Object.entries(texts)) {
    writeFileSync(`${folder}/${name}`, text);
    const flags = ["--modes", "q4", "--threads", "1", "--calibrate", "--data", `${folder}/${name}`];
    assert.equal((await start(["quantize", `${folder}/float`, "-o", `${folder}/${name}.out`, ...flags]).end).status, 0);
  }
  assert.deepEqual(await hashes(`${folder}/SAVED.TXT.out`), await hashes(`${folder}/clean.txt.out`));
});

test("what it cannot calibrate is refused", async (t) => {
  const folder = scratch(t);
  const options = { calibrate: true, output: `${folder}/out` };
  await refuses(quantize(PLAIN, options), "input", /only text generators.*"ids"/);
  await refuses(convert(LLAMA, { ...options, data: Buffer.from("\ufeffwide", "utf16le") }), "input", /UTF-8/);
  await refuses(convert(LLAMA, { ...options, data: Buffer.from("\r\n") }), "input", /holds no text/);
  await refuses(convert(LLAMA, { ...options, data: `${LLAMA}/config.json` }), "input", /only on plain text/);
  await refuses(convert(LLAMA, { ...options, data: `${folder}/none.txt` }), "io", /none\.txt/);
  assert.deepEqual(readdirSync(folder), []);

  for (const name of ["dist", "package.json"]) cpSync(near(`../${name}`), `${folder}/${name}`, { recursive: true });
  const alone = start(["convert", LLAMA, "-o", options.output, "--calibrate"], {}, `${folder}/dist/node/cli.js`);
  assert.match((await alone.end).stderr, /npm install onnxruntime-node/);
});

test("an abort ends the calibration", async (t) => {
  const [output, stop] = [`${scratch(t)}/out`, new AbortController()];
  const options: ConvertOptions = { output, calibrate: true, samples: 1e6, signal: stop.signal };
  const aborted = convert(LLAMA, { ...options, onProgress: ({ stage }) => stage === "calibrate" && stop.abort() });
  await assert.rejects(aborted, { name: "AbortError" });
  assert.ok(!existsSync(output));
});

test("tokens are drawn by their chances", () => {
  const chances = [0, 0.25, 0, 0.5, 0.25];
  const drawn = [0, 0.24, 0.26, 0.74, 0.76, 0.999].map((share) => draw(Float32Array.from(chances, Math.log), share));
  assert.deepEqual(drawn, [1, 1, 3, 3, 4, 4]);
});

test("channels have their range and mean square", () => {
  const channels = new Channels(2);
  channels.add(Float32Array.of(1, -2, 3, -4));
  assert.deepEqual([...channels.low, ...channels.high, ...channels.energy], [1, -4, 3, -2, 5, 10]);
  assert.ok(channels.isFinite);
  channels.add(Float32Array.of(NaN, 0));
  assert.ok(!channels.isFinite);
});
