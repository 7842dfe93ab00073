// Each way in which work ends early. The page must say why, and go on working.
import assert from "node:assert/strict";
import fs from "node:fs/promises";
import path from "node:path";
import { test } from "node:test";

import { llama, product, type Tree } from "./models";
import { mockHub } from "./servers";
import { Visitor } from "./visitor";

const cut = (tree: Tree, file: string): Tree => ({ ...tree, [file]: tree[file]?.slice(0, -100) ?? "" });
const memoryOf = (mebibytes: number): string[] => [
  "--disable-gpu",
  `--js-flags=--wasm-max-mem-pages=${16 * mebibytes}`,
];

test("a bad file or folder is named, and a good one then opens", async (context) => {
  const visitor = await Visitor.arrive(context);
  const cases: [words: string, tree: Tree][] = [
    ["The folder has no files", {}],
    ["Found: pytorch_model.bin", { "pytorch_model.bin": "" }],
    ["Found: net_q4.onnx", product("net_q4.onnx")],
    ["page.onnx", { "page.onnx": "<!doctype html>" }],
    ["short.onnx", cut(product("short.onnx"), "short.onnx")],
    ["lost.data", { "model.onnx": product("model.onnx", { dataFile: "lost.data" })["model.onnx"] ?? "" }],
    ["model.safetensors", cut(llama(), "model.safetensors")],
    ["config.json", cut(llama(), "config.json")],
    ["no_such_architecture", llama({ model_type: "no_such_architecture" })],
  ];
  for (const [words, tree] of cases) {
    await visitor.dropFolder("bad", tree);
    assert.match(await visitor.problem(words), /^This model cannot be used/);
    assert.equal(await visitor.step("Make it smaller").count(), 0);
  }
  await visitor.look("bad-file");
  await visitor.dropFolder("good", product("Model.ONNX"));
  await visitor.step("Make it smaller").waitFor();
  assert.equal(await visitor.page.getByRole("alert").count(), 0);
});

test("a file that has gone since it was dropped is reported", async (context) => {
  const visitor = await Visitor.arrive(context);
  const folder = await visitor.own("fleeting", product("model.onnx"));
  await visitor.drop(folder);
  await visitor.reach(visitor.step("Make it smaller"));
  await fs.rm(path.join(folder, "model.onnx"));
  await visitor.press("Make 2 variants");
  assert.match(await visitor.problem("model.onnx"), /^A file could not be read/);
});

test("a failed download says why, and can be tried again", async (context) => {
  const [visitor, hub] = [await Visitor.arrive(context), await mockHub(context, llama())];
  const fails = async (model: string, words: string): Promise<void> => {
    await visitor.askHub(hub, model);
    assert.match(await visitor.problem(words), /^The download failed/);
  };
  await fails("owner/absent", "owner/absent");
  hub.fault = "break";
  await fails("owner/tiny", "model.safetensors");
  await visitor.look("failed-download");
  [hub.fault, hub.token] = [undefined, "hf_test"];
  await fails("owner/tiny", "token");
  await visitor.askHub(hub, "owner/tiny", hub.token);
  await visitor.reach(visitor.step("Make it smaller"));
});

test("a download shows its progress, and can be cancelled", async (context) => {
  const [visitor, hub] = [await Visitor.arrive(context), await mockHub(context, llama())];
  const { page } = visitor;
  hub.fault = "stall";
  await visitor.askHub(hub, "owner/tiny");
  await visitor.reach(page.getByText("Downloading model.safetensors"));
  await visitor.reach(page.getByText(/ kB of 247 kB$/));
  const share = await page.getByRole("progressbar").evaluate((bar: HTMLProgressElement) => bar.position);
  assert.ok(share > 0 && share < 0.51, `the bar is at ${share}`);
  await visitor.look("progress");
  await visitor.press("Cancel");
  await visitor.reach(page.getByText("Cancelled."));
  assert.equal(await page.locator(":focus").innerText(), "Download");
});

test("cancelling stops the worker, and the work can be started again", async (context) => {
  const visitor = await Visitor.arrive(context);
  const { page, host } = visitor;
  const cancel = async (button: string, needed: string): Promise<void> => {
    host.faults.set(needed, "stall");
    const [worker] = await Promise.all([
      page.waitForEvent("worker"),
      page.context().waitForEvent("request", (request) => request.url().endsWith(needed)),
      visitor.press(button),
    ]);
    await Promise.all([worker.waitForEvent("close"), visitor.press("Cancel")]);
    await visitor.reach(page.getByText("Cancelled."));
    host.faults.clear();
  };
  await visitor.dropFolder("net", product("model.onnx"));
  await visitor.reach(page.locator("label", { hasText: /^q8 .*kB/ }));
  await cancel("Make 2 variants", "onnxq.wasm");
  assert.equal(await visitor.step("Save the result").count(), 0);
  await visitor.make("q8");
  await cancel("Run the models", "ort-wasm-simd-threaded.asyncify.wasm");
  assert.equal(await page.getByRole("cell", { name: "Not run" }).count(), 2);
  assert.match((await visitor.tryOut())[1] ?? "", /^q8 .* good/);
});

test("too little memory for onnxq is called that", async (context) => {
  const visitor = await Visitor.arrive(context, { flags: memoryOf(1) });
  await visitor.dropFolder("net", product("model.onnx"));
  assert.match(await visitor.problem(""), /^There is too little memory[^]*Close other tabs/);
});

test("too little memory for a trial is called that, and the result can still be saved", async (context) => {
  const visitor = await Visitor.arrive(context, { flags: memoryOf(512) });
  // The model is tiny, but a run of it needs 1 GiB.
  await visitor.dropFolder("greedy", product("model.onnx", { copies: 2 ** 22 }));
  await visitor.make("q8");
  for (const row of await visitor.tryOut()) assert.match(row, /Too little memory to run it$/);
  assert.ok("greedy/model_quantized.onnx" in (await visitor.saveZip()));
});

test("a folder that cannot be written is reported and removed", async (context) => {
  const visitor = await Visitor.arrive(context);
  const { page, host } = visitor;
  await visitor.dropFolder("net", llama());
  await visitor.make("q8");
  await page.evaluate(() => (window.showDirectoryPicker = () => navigator.storage.getDirectory()));
  const session = await page.context().newCDPSession(page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: new URL(host.url).origin, quotaSize: 50_000 });
  await visitor.press("Save as a folder");
  assert.match(await visitor.problem(""), /^A file could not be read or written[^]*quota/);
  assert.ok(await page.evaluate(async () => (await (await navigator.storage.getDirectory()).keys().next()).done));
});

test("a file that the host lacks is named", async (context) => {
  const visitor = await Visitor.arrive(context);
  await visitor.dropFolder("net", product("model.onnx"));
  await visitor.make("q8");
  visitor.host.faults.set("trial-worker.js", "missing").set("onnxq.wasm", "missing");
  await visitor.press("Run the models");
  assert.match(await visitor.problem(""), /^The download failed\s+trial-worker\.js/);
  await visitor.press("Make 1 variant");
  await visitor.problem("onnxq.wasm");
});
