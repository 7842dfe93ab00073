import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import { convert, download, type Progress } from "onnxq";

import { filesOf, hashes, hub, LLAMA, native, refuses, scratch, serve, SPLIT, start } from "./support.js";

function emptyCache(t: TestContext): string {
  return (process.env.HF_HUB_CACHE = scratch(t));
}

test("the command converts a name, sends the token, and downloads each file once", async (t) => {
  const [folder, answer] = [scratch(t), hub()];
  const downloads: string[] = [];
  const HF_ENDPOINT = await serve(t, (request, response) => {
    if (request.headers.authorization !== "Bearer hf_test") return void response.writeHead(401).end();
    if (request.url?.includes("/resolve/") && !request.url.endsWith(".index.json")) downloads.push(request.url);
    answer(request, response);
  });
  const env = { HF_ENDPOINT, HF_TOKEN: "hf_test", HF_HUB_CACHE: `${folder}/cache` };
  native("convert", LLAMA, "-o", `${folder}/native`, "--modes", "q4f16");
  for (const model of ["test/llama", "https://huggingface.co/test/llama/tree/main"]) {
    const output = scratch(t);
    const { status, stdout } = await start(["convert", model, "-o", output, "--modes", "q4f16", "--json"], env).end;
    assert.equal(status, 0);
    assert.ok("models" in (JSON.parse(stdout) as object));
    assert.deepEqual(await hashes(`${output}/onnx`), await hashes(`${folder}/native/onnx`));
    assert.match(readFileSync(`${output}/README.md`, "utf8"), /base_model:.*test\/llama/s);
  }
  const names = downloads.map((url) => url.split("/").at(-1)).sort();
  assert.deepEqual(names, ["config.json", "one.safetensors", "tokenizer.json", "two.safetensors"]);
});

test("download takes a checkpoint or float models, and keeps the environment's token from another Hub", async (t) => {
  emptyCache(t);
  process.env.HF_TOKEN = "hf_test";
  const answer = hub();
  const hubUrl = await serve(t, (request, response) => {
    if (request.headers.authorization) response.writeHead(400).end();
    else answer(request, response);
  });
  let last: Progress | undefined;
  const files = await download("test/llama", { hubUrl, onProgress: (progress) => (last = progress) });
  assert.deepEqual(await hashes(files), await hashes(LLAMA));
  const total = Object.values(files).reduce((sum, { size }) => sum + size, 0);
  assert.deepEqual([last?.stage, last?.done, last?.total], ["download", total, total]);
  assert.deepEqual(await hashes(await download("test/split", { hubUrl })), await hashes(SPLIT));
  await refuses(convert("test/split", { hubUrl }), "input", /it has ONNX models/);
  await refuses(convert("test/private", { hubUrl }), "download", /status 401\n.*access token/);
});

test("a download that fails or is aborted leaves no part of its file", async (t) => {
  const [cache, answer, stop] = [emptyCache(t), hub(), new AbortController()];
  let fault = "";
  const hubUrl = await serve(t, (request, response) => {
    if (!request.url?.endsWith("one.safetensors")) answer(request, response);
    else if (fault === "gated") response.writeHead(403).end();
    else if (fault === "short") response.end("abc");
    else response.write("abc", () => (fault === "cut" ? response.destroy() : stop.abort()));
  });
  const options = { hubUrl, output: `${scratch(t)}/out`, signal: stop.signal };
  for (const [name, words] of Object.entries({
    gated: /403\n.*token/,
    short: /3 of its/,
    cut: /check the connection/,
  })) {
    fault = name;
    await refuses(convert("test/llama", options), "download", words);
  }
  fault = "abort";
  await assert.rejects(convert("test/llama", options), { name: "AbortError" });
  assert.deepEqual(
    Object.keys(filesOf(cache)).filter((name) => !name.endsWith(".json")),
    [],
  );
  assert.ok(!existsSync(options.output));
});
