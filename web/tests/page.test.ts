// The page from a model to a saved result.
import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";

import { InferenceSession, Tensor, env } from "onnxruntime-web";

import { formatBytes } from "../src/format";
import { llama, product, timesMatrix, WIDTH } from "./models";
import { mockHub } from "./servers";
import { Visitor } from "./visitor";

env.wasm.numThreads = 1;

async function run(model: Uint8Array | undefined, feed: Record<string, Tensor>, output: string): Promise<Float32Array> {
  assert.ok(model, "the model was not saved");
  const results = await (await InferenceSession.create(model)).run(feed);
  return results[output]?.data as Float32Array;
}

function assertClose(actual: Float32Array, expected: Float32Array, limit: number): void {
  const error = Math.hypot(...expected.map((value, at) => value - (actual[at] ?? NaN))) / Math.hypot(...expected);
  assert.ok(error > 0 && error < limit, `the relative error is ${error}`);
}

async function assertMultiplies(model: Uint8Array | undefined, limit = 0.02): Promise<void> {
  const row = Float32Array.from({ length: WIDTH }, (_, at) => Math.sin(at));
  assertClose(await run(model, { x: new Tensor(row, [1, WIDTH]) }, "y"), timesMatrix(row), limit);
}

async function assertSpeaks(saved: Record<string, Uint8Array>, folder: string): Promise<void> {
  const integers = (...values: number[]) => new Tensor("int64", values, [1, values.length]);
  const feed: Record<string, Tensor> = {
    input_ids: integers(5, 9, 30),
    attention_mask: integers(1, 1, 1),
    position_ids: integers(0, 1, 2),
  };
  for (const part of ["0.key", "0.value", "1.key", "1.value"])
    feed[`past_key_values.${part}`] = new Tensor("float32", [], [1, 2, 0, 32]);
  const logits = (file: string) => run(saved[`${folder}/onnx/${file}`], feed, "logits");
  assertClose(await logits("model_quantized.onnx"), await logits("model.onnx"), 0.1);
}

test("a dropped checkpoint becomes a zip of a repository that loads, and nothing is uploaded", async (context) => {
  const visitor = await Visitor.arrive(context);
  const requests: string[] = [];
  visitor.page.context().on("request", (request) => requests.push(`${request.method()} ${request.url()}`));
  await visitor.look("start");
  await visitor.dropFolder("tiny-llama", llama());
  const bytes = await (await visitor.reach(visitor.step("See where the bytes are"))).innerText();
  assert.match(bytes, /61.1K parameters · 20 tensors · F32/);
  assert.match(bytes, /model\.layers\.\*\.self_attn\.q_proj\.weight\s+32\.8 kB\s+13%/);

  const promised = await visitor.page.locator("label", { hasText: /^q8 .*kB/ }).innerText();
  await visitor.make("q8", "q4");
  const saved = await visitor.saveZip();
  const names = [
    "README.md",
    "config.json",
    "generation_config.json",
    "onnx/model.onnx",
    "onnx/model_q4.onnx",
    "onnx/model_quantized.onnx",
    "quantize_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
  ];
  assert.deepEqual(
    Object.keys(saved).sort(),
    names.map((name) => `tiny-llama/${name}`),
  );
  assert.ok(promised.includes(formatBytes(saved["tiny-llama/onnx/model_quantized.onnx"]?.length ?? 0)), promised);
  await assertSpeaks(saved, "tiny-llama");

  assert.ok(
    requests.some((request) => request.endsWith("onnxq.wasm")),
    "the workers' requests were not seen",
  );
  assert.deepEqual(
    requests.filter((request) => !request.startsWith(`GET ${visitor.host.url}`)),
    [],
  );
  assert.equal(await visitor.page.evaluate(() => crossOriginIsolated), false);
});

test("an export with a data file gets an onnx folder, and keeps its companions but no clutter", async (context) => {
  const visitor = await Visitor.arrive(context);
  // Browsers list a folder 100 entries at a time.
  const clutter = Object.fromEntries(Array.from({ length: 250 }, (_, index) => [`log-${index}.bin`, ""]));
  const model = product("model.onnx", { dataFile: "model.onnx_data" });
  await visitor.dropFolder("my export", {
    ...clutter,
    ...model,
    "config.json": "{}",
    "vocab.txt": "a",
    ".git/a.json": "",
    "._model.onnx": "",
  });
  assert.match(await (await visitor.reach(visitor.step("See where the bytes are"))).innerText(), /MatMul\s+16\.4 kB/);
  await visitor.make("q8");

  const names = ["config.json", "onnx/model_quantized.onnx", "quantize_config.json", "vocab.txt"];
  const inside = (saved: object) =>
    Object.keys(saved)
      .map((name) => path.relative("my export", name))
      .sort();
  const saved = await visitor.saveZip();
  assert.deepEqual(inside(saved), names);
  await assertMultiplies(saved["my export/onnx/model_quantized.onnx"]);
  await visitor.page.getByLabel("Include the float model").check();
  assert.deepEqual(inside(await visitor.saveZip()), [...names, "onnx/model.onnx", "onnx/model.onnx_data"].sort());
});

test("a picked folder is saved as a new folder each time", async (context) => {
  const visitor = await Visitor.arrive(context);
  const { page } = visitor;
  // No test can answer the system's dialog, so the browser's private file system stands in for the disk.
  await page.evaluate(() => (window.showDirectoryPicker = () => navigator.storage.getDirectory()));
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), visitor.press("Choose a folder")]);
  await chooser.setFiles(await visitor.own("repository", { ...product("onnx/model.onnx"), "config.json": "{}" }));
  await visitor.make("q4");
  for (const name of ["repository", "repository-2"]) {
    await visitor.press("Save as a folder");
    await visitor.reach(page.getByText(`Saved as ${name}`, { exact: true }));
    const bytes = await page.evaluate(async (folder) => {
      const models = await (
        await (await navigator.storage.getDirectory()).getDirectoryHandle(folder)
      ).getDirectoryHandle("onnx");
      return new Uint8Array(await (await (await models.getFileHandle("model_q4.onnx")).getFile()).arrayBuffer());
    }, name);
    await assertMultiplies(bytes, 0.15);
  }
});

test("a model comes from the Hub by its name, and the target decides the modes", async (context) => {
  const [visitor, hub] = [await Visitor.arrive(context), await mockHub(context, llama())];
  await visitor.askHub(hub, " owner/tiny ");
  const step = await visitor.reach(visitor.step("Make it smaller"));
  await step.getByRole("combobox").selectOption("tjs2");
  assert.ok(await step.getByRole("checkbox", { name: /^q4f16 Not for this target/ }).isDisabled());
  await visitor.press("Make 1 variant");
  await visitor.reach(visitor.step("Save the result"));
  const saved = await visitor.saveZip();
  assert.ok("tiny/onnx/decoder_model_merged_quantized.onnx" in saved, Object.keys(saved).join());
  await assertSpeaks(saved, "tiny");
});

test("the keyboard alone leads from a file to the line to paste, on a narrow screen", async (context) => {
  const visitor = await Visitor.arrive(context, {
    viewport: { width: 320, height: 640 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const { page } = visitor;
  const tabTo = async (words: RegExp, key: string): Promise<void> => {
    const focused = () => page.evaluate(() => document.activeElement?.closest("label, button")?.textContent ?? "");
    for (let presses = 0; !words.test(await focused()); presses++) {
      assert.ok(presses < 12, `${words.source} is not among the next controls`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press(key);
  };
  const folder = await visitor.own("any", product("net.onnx"));
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), tabTo(/^Choose files/, "Enter")]);
  await chooser.setFiles(path.join(folder, "net.onnx"));
  await visitor.reach(page.locator("h2:focus", { hasText: "See where the bytes are" }));
  await tabTo(/^q4f16/, "Space");
  await tabTo(/^Make 1 variant/, "Enter");
  await visitor.reach(page.locator("h2:focus", { hasText: "Save the result" }));
  await assertMultiplies((await visitor.saveZip(() => tabTo(/^Save as a zip/, "Enter")))["net/net_quantized.onnx"]);
  await visitor.tryOut(() => tabTo(/^Run the models/, "Enter"));
  const wasFloat = await page.getByRole("radio", { name: "fp32" }).isChecked();
  await tabTo(/on WebAssembly/, "ArrowDown");
  await tabTo(/^Copy/, "Enter");
  await visitor.reach(page.getByText("Copied"));
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    `await ort.InferenceSession.create("net${wasFloat ? "_quantized" : ""}.onnx", { executionProviders: ["wasm"] });`,
  );
  await visitor.look("keyboard");
});

test("names are shown as text, however long", async (context) => {
  const visitor = await Visitor.arrive(context, { viewport: { width: 320, height: 640 } });
  const markup = `<img src=x class="planted">'&amp;${"long".repeat(20)}`;
  await visitor.dropFolder(markup, product(`${markup}.onnx`, { input: `${markup}x`, weight: markup }));
  await visitor.make("q8");
  await visitor.tryOut();
  for (const summary of await visitor.page.locator("summary").all()) await summary.click();
  for (const title of ["See where the bytes are", "Save the result", "Try it on this device"]) {
    assert.ok((await visitor.step(title).innerText()).includes(markup), title);
  }
  assert.ok((await visitor.page.locator("code").innerText()).includes(JSON.stringify(markup).slice(0, -1)));
  await visitor.dropFolder("other", { [`${markup}.txt`]: "" });
  await visitor.problem(markup);
  assert.equal(await visitor.page.locator(".planted").count(), 0);
  await visitor.look("names");
});
