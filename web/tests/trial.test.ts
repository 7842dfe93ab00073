// Trying the result on the visitor's device.
import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";

import { llama, product, t5, tone } from "./models";
import { Visitor, WITH_WEBGPU } from "./visitor";

const figures = (name: string, row = ""): number[] =>
  [...row.matchAll(new RegExp(`${name} <?([\\d.]+)`, "g"))].map((match) => Number(match[1]));

test("a text generator runs on WebAssembly and WebGPU, side by side", async (context) => {
  const visitor = await Visitor.arrive(context, { flags: WITH_WEBGPU });
  const { page } = visitor;
  await visitor.dropFolder("tiny-llama", llama());
  await visitor.make("q8", "q4", "q4f16");
  await page.getByLabel("Texts to read").fill("a short text\r\n\r\n  \nanother one\n");
  const [float, q8, q4, q4f16] = await visitor.tryOut();
  await visitor.reach(page.getByText("Time for one token; error on 2 texts"));
  assert.match(float ?? "", /^fp32 .*s reference .*s good KL <0.0001 top-1 100%$/);
  assert.match(q8 ?? "", /^q8 .* good KL .* Made for the CPU$/);
  assert.match(q4f16 ?? "", /^q4f16 .* KL .* This GPU has no float16$/);
  const [onCpu = NaN, onGpu = NaN] = figures("KL", q4);
  assert.ok(onCpu > Number(figures("KL", q8)) && Math.abs(onGpu / onCpu - 1) < 0.3, `${q8}\n${q4}`);

  await page.getByRole("radio", { name: "q4 on WebGPU" }).check();
  assert.equal(await page.locator("code").innerText(), '{ dtype: "q4", device: "webgpu" }');
  await visitor.look("wide");
  await page.emulateMedia({ colorScheme: "dark" });
  await visitor.look("dark");
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize({ width: 360, height: 740 });
  await visitor.look("narrow");
});

test("without WebGPU the page says so, and a decoder runs behind its encoder", async (context) => {
  const visitor = await Visitor.arrive(context);
  const { page } = visitor;
  await visitor.dropFolder("tiny-t5", t5());
  await visitor.make("q8");
  await visitor.reach(page.getByText("WebGPU is not available, so models run in WebAssembly only."));
  const [, encoder, , decoder] = await visitor.tryOut();
  assert.match(encoder ?? "", /^q8 .* good cosine 0\.99\d+ SNR \d+ dB$/);
  assert.match(decoder ?? "", /^q8 .* good KL /);
  await visitor.reach(page.getByText("error on the float encoder's output for 3 texts"));

  await page.getByRole("table", { name: "encoder_model" }).getByRole("radio", { name: "fp32" }).check();
  await page.getByRole("table", { name: "decoder_model_merged" }).getByRole("radio", { name: "q8" }).check();
  assert.equal(
    await page.locator("code").innerText(),
    '{ dtype: { encoder_model: "fp32", decoder_model_merged: "q8" }, device: "wasm" }',
  );
  await page.getByLabel("Include the float model").uncheck();
  await visitor.reach(page.getByText("This loads the float model"));
});

test("models of pictures and sound read stand-ins, or the visitor's files", async (context) => {
  const visitor = await Visitor.arrive(context);
  const { page } = visitor;
  await visitor.dropFolder("senses", {
    ...product("ear.onnx", { input: "input_features", shape: ["batch", 80, 3000] }),
    ...product("eye.onnx", { input: "pixel_values", shape: ["batch", 3, "height", "width"], dataFile: "eye.data" }),
    "preprocessor_config.json": JSON.stringify({
      feature_extractor_type: "WhisperFeatureExtractor",
      size: { height: 16, width: 32 },
    }),
  });
  await visitor.make("q8");
  const madeUp = await visitor.tryOut();
  assert.match(await visitor.step("Try it").innerText(), /1 synthetic sound[^]*Made-up inputs[^]*3 synthetic pictures/);

  const own = await visitor.own("data", { "a.png": await page.screenshot(), "a.wav": tone(), "broken.png": "text" });
  await page.getByLabel("Recordings of your own").setInputFiles(path.join(own, "a.wav"));
  await page.getByLabel("Pictures of your own").setInputFiles(path.join(own, "broken.png"));
  await visitor.press("Run the models");
  await visitor.problem("broken.png is not a picture that this browser can read");
  await page.getByLabel("Pictures of your own").setInputFiles(path.join(own, "a.png"));
  const real = await visitor.tryOut();
  const text = await visitor.step("Try it").innerText();
  assert.match(text, /error on 1 sound[^]*error on 1 picture/);
  assert.doesNotMatch(text, /Made-up/);
  for (const row of [madeUp[1], madeUp[3], real[1], real[3]]) assert.match(row ?? "", /^q8 .* good cosine/);
});

test("a model that cannot run gets the runtime's reason, and no line to paste", async (context) => {
  const visitor = await Visitor.arrive(context);
  await visitor.dropFolder("odd", product("model.onnx", { shape: ["batch", "length"] }));
  await visitor.make("q8");
  assert.deepEqual(
    (await visitor.tryOut()).map((row) => row.endsWith("It failed here")),
    [true, true],
  );
  await visitor.page.getByText("It failed here").first().click();
  assert.match(await visitor.step("Try it").innerText(), /cannot be reshaped[^]*The float model did not run/);
  assert.equal(await visitor.page.locator("code").count(), 0);
});
