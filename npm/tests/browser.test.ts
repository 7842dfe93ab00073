// The package in Chromium, served as plain files. The page's tests cover its errors and its aborts.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";

import { chromium } from "playwright-core";

import { EVERY_MODE, filesOf, hashes, hub, LLAMA, native, near, scratch, serve } from "./support.js";

test("a browser writes the native program's bytes", async (t) => {
  const [scripts, answer] = [filesOf(near("../dist/browser")), hub()];
  const address = await serve(t, (request, response) => {
    const script = scripts[request.url?.slice(1) ?? ""];
    if (script) response.writeHead(200, { "Content-Type": "text/javascript" }).end(script);
    else if (request.url === "/") response.writeHead(200, { "Content-Type": "text/html" }).end();
    else answer(request, response);
  });
  const programs = (process.env.PATH ?? "")
    .split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)));
  const browser = await chromium.launch({ executablePath: programs.find(existsSync) });
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(address);

  const written = await page.evaluate(
    async ({ hubUrl, modes }) => {
      const { convert, download, quantize } = (await import(`${hubUrl}/index.js`)) as typeof import("onnxq");
      const hashed = async ({ files }: { files: Record<string, Blob> }) => {
        const result: Record<string, string> = {};
        for (const [name, blob] of Object.entries(files)) {
          const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
          result[name] = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
        }
        return result;
      };
      const split = await download("test/split", { hubUrl });
      return {
        converted: await hashed(await convert(await download("test/llama", { hubUrl }), { modes })),
        quantized: await hashed(await quantize(split, { modes: ["fp16", "q8", "q4"], maxFileSize: "4MB" })),
      };
    },
    { hubUrl: address, modes: EVERY_MODE },
  );

  const folder = scratch(t);
  native("convert", LLAMA, "-o", `${folder}/model`, "--modes", ...EVERY_MODE);
  assert.deepEqual(written.converted, await hashes(`${folder}/model`));
  native(
    "quantize",
    near("models/split"),
    "-o",
    `${folder}/split`,
    "--modes",
    "fp16",
    "q8",
    "q4",
    "--max-file-size",
    "4MB",
  );
  assert.deepEqual(written.quantized, await hashes(`${folder}/split`));
});
