import assert from "node:assert/strict";
import { existsSync, openAsBlob, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { test } from "node:test";

import { contents, convert, inspect, optimize, type Progress, quantize, type QuantizeOptions } from "onnxq";

import { EVERY_MODE, filesOf, hashes, LLAMA, native, PLAIN, refuses, scratch, SPLIT } from "./support.js";

test("a path, a Blob, a File and bytes all give the native program's files", async (t) => {
  const folder = scratch(t);
  native("quantize", PLAIN, "-o", `${folder}/native`, "--modes", "q8", "q4");
  const expected = await hashes(`${folder}/native`);
  const modes = ["q8", "q4"] as const;
  const onDisk = await quantize(PLAIN, { modes, output: `${folder}/a folder ü` });
  assert.deepEqual(onDisk.files, {});
  assert.deepEqual(await hashes(`${folder}/a folder ü`), expected);

  const bytes = readFileSync(PLAIN);
  const padded = Buffer.concat([Buffer.from("abc"), bytes]).subarray(3);
  for (const input of [await openAsBlob(PLAIN), padded, new Uint8Array(bytes).buffer]) {
    assert.deepEqual(await hashes((await quantize(input, { modes })).files), expected);
  }
  const { report, files } = await quantize(new File([bytes], "mine.onnx"), { modes: ["q4"] });
  assert.equal(report.models[0]?.input, "mine.onnx");
  assert.equal(report.models[0].variants[0]?.path, "mine_q4.onnx");
  assert.equal(report.models[0].variants[0].bytes, files["mine_q4.onnx"]?.size);
});

test("a folder of bytes with a data file is split as the native program splits it", async (t) => {
  const folder = scratch(t);
  native("quantize", SPLIT, "-o", folder, "--modes", "fp16", "--max-file-size", "1MB");
  const { files } = await quantize(filesOf(SPLIT), { modes: ["fp16"], maxFileSize: 1e6 });
  assert.ok("onnx/model_fp16.onnx_data" in files);
  assert.deepEqual(await hashes(files), await hashes(folder));
});

test("convert writes the native program's repository in every mode", async (t) => {
  const folder = `${scratch(t)}/tiny`;
  native("convert", LLAMA, "-o", folder, "--modes", ...EVERY_MODE);
  const { files } = await convert(filesOf(LLAMA), { modes: EVERY_MODE, name: "tiny" });
  assert.deepEqual(await hashes(files), await hashes(folder));
});

test("optimize, inspect and contents", async (t) => {
  const folder = scratch(t);
  native("optimize", PLAIN, "-o", folder, "--target", "ort");
  assert.deepEqual(await hashes((await optimize(readFileSync(PLAIN), { target: "ort" })).files), await hashes(folder));
  assert.deepEqual(await inspect(PLAIN), JSON.parse(native("inspect", PLAIN, "--json")));
  assert.deepEqual((await inspect(filesOf(SPLIT), { entry: "onnx/model.onnx" })).data_files, ["onnx/model.onnx_data"]);
  const models = [{ name: "model", path: "onnx/model.onnx" }];
  assert.deepEqual(await contents(filesOf(SPLIT)), { checkpoint: false, models, notes: [] });
  assert.deepEqual(await contents(LLAMA), { checkpoint: true, models: [], notes: [] });
});

test("options mean what their flags do, and a recipe can be saved and replayed as bytes", async (t) => {
  const folder = scratch(t);
  const flags = "--modes q4 --block_size 64 --is_symmetric --no-optimize --keep u* --keep d* --set down=int8";
  native("quantize", PLAIN, "-o", folder, ...flags.split(" "), "--save-recipe", `${folder}/plan.json`);
  const options = { modes: ["q4"], blockSize: 64, isSymmetric: true, optimize: false, target: undefined } as const;
  const input = readFileSync(PLAIN);
  const { files } = await quantize(input, {
    ...options,
    set: ["down=int8"],
    keep: ["u*", "d*"],
    saveRecipe: "plan.json",
  });
  assert.deepEqual(await hashes(files), await hashes(folder));
  const replayed = await quantize(input, { recipe: files["plan.json"] });
  assert.equal((await hashes(replayed.files))["model_q4.onnx"], (await hashes(files))["model_q4.onnx"]);
});

test("the types have every option and mode of the command line", () => {
  const types = ["types", "reports"].map((name) => readFileSync(new URL(`../src/${name}.ts`, import.meta.url), "utf8"));
  const help = native("quantize", "--help").split("The Transformers.js script's spellings")[0]!;
  const flags = [...help.matchAll(/^ {2}(?:-\w,)?--(?:no-)?([\w-]+)/gm)].map(([, flag]) => flag!);
  assert.ok(flags.length > 20);
  // --column is for tables, which only the Python package reads.
  for (const flag of flags.filter((name) => !["help", "json", "column"].includes(name))) {
    assert.ok(types[0]!.includes(`  ${flag.replace(/[-_]./g, (pair) => pair[1]!.toUpperCase())}?: `), flag);
  }
  for (const mode of /Any of (.*)/.exec(help)![1]!.split(" ")) assert.ok(types[1]!.includes(`"${mode}"`), mode);
});

test("progress ends at its total", async () => {
  const seen: Progress[] = [];
  await quantize(filesOf(SPLIT), { modes: ["q8"], onProgress: (progress) => seen.push(progress) });
  assert.deepEqual(seen[0], { stage: "plan", name: "model.onnx", done: 0, total: 0 });
  assert.equal(seen.at(-1)?.stage, "write");
  assert.equal(seen.at(-1)?.done, seen.at(-1)?.total);
});

test("an abort, or an exception from onProgress, leaves nothing behind", async (t) => {
  const folder = scratch(t);
  const reason = new Error("enough");
  await assert.rejects(quantize(SPLIT, { output: `${folder}/out`, signal: AbortSignal.abort(reason) }), reason);

  const original = process.env.TMPDIR;
  t.after(() => (original === undefined ? delete process.env.TMPDIR : (process.env.TMPDIR = original)));
  process.env.TMPDIR = folder;
  const stop = new AbortController();
  const aborts = { signal: stop.signal, onProgress: () => stop.abort(reason) };
  await assert.rejects(quantize(SPLIT, { output: `${folder}/out`, ...aborts }), reason);
  await assert.rejects(quantize(filesOf(SPLIT), { onProgress: () => assert.fail(reason) }), reason);
  assert.deepEqual(readdirSync(folder), []);
});

test("calls into one folder take turns", async (t) => {
  const output = scratch(t);
  await Promise.all((["q4", "q8", "bnb4"] as const).map((mode) => quantize(SPLIT, { output, modes: [mode] })));
  const expected = scratch(t);
  native("quantize", SPLIT, "-o", expected, "--modes", "q4", "q8", "bnb4");
  assert.deepEqual(await hashes(`${output}/onnx`), await hashes(`${expected}/onnx`));
});

test("bad input is refused, by the name that the caller knows", async (t) => {
  const bytes = readFileSync(PLAIN);
  await refuses(quantize(new File([bytes.subarray(0, 999)], "cut.onnx")), "input", /^cut\.onnx: /);
  await refuses(quantize({ "notes.txt": bytes }), "input", /^the input: no \.onnx file/);
  await refuses(
    quantize({ "model.onnx": readFileSync(`${SPLIT}/onnx/model.onnx`) }),
    "input",
    /"model.onnx_data" is missing/,
  );
  await refuses(quantize({ "../model.onnx": bytes }), "usage", /not a path within a folder/);
  await refuses(quantize(undefined as never), "usage", /not a path, bytes/);
  await refuses(quantize(bytes, { blocksize: 32 } as QuantizeOptions), "usage", /unknown option "blocksize"/);
  await refuses(quantize(bytes, { modes: ["q5" as "q4"] }), "usage", /q5/);
  await refuses(quantize(bytes, { samples: 3 }), "usage", /only for calibrate/);
  await refuses(convert({ ...filesOf(LLAMA), "config.json": Buffer.from('{"model_type": "x"}') }), "input", /Python/);

  const folder = scratch(t);
  writeFileSync(`${folder}/file`, "");
  await refuses(quantize(PLAIN, { output: `${folder}/file/out` }), "io", /cannot create the folder/);
  await cp(SPLIT, `${folder}/linked`, { recursive: true });
  await rm(`${folder}/linked/onnx/model.onnx_data`);
  symlinkSync(`${SPLIT}/onnx/model.onnx_data`, `${folder}/linked/onnx/model.onnx_data`);
  await refuses(quantize(`${folder}/linked`), "input", /leads outside the model's folder/);
  assert.ok(!existsSync(`${folder}/linked/quantize_config.json`));
});
