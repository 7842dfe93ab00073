// Writes dist/ from the sources and the core's build: node bundle.js FOLDER_OF_ONNXQ_WASM
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";

import { build } from "esbuild";

const core = resolve(process.argv[2]);
const common = { bundle: true, format: "esm", target: "es2023", alias: { "#emscripten": `${core}/onnxq.mjs` } };

await build({
  ...common,
  platform: "node",
  entryPoints: {
    index: "src/node/index.ts",
    cli: "src/node/cli.ts",
    worker: "src/node/worker.ts",
    calibrate: "src/calibrate/main.ts",
  },
  external: ["@huggingface/*", "onnxruntime-node"],
  splitting: true,
  outdir: "dist/node",
});
// The worker holds the Hub's client, so that a page needs neither a bundler nor an import map.
await build({ ...common, entryPoints: ["src/browser/index.ts"], outdir: "dist/browser" });
await build({
  ...common,
  entryPoints: { "onnxq-worker": "src/browser/worker.ts" },
  // The client's `exports` lead even a browser to its build for Node.
  alias: { ...common.alias, "@huggingface/hub": "./node_modules/@huggingface/hub/dist/browser/index.mjs" },
  minify: true,
  outdir: "dist/browser",
});
copyFileSync(`${core}/onnxq.wasm`, "dist/browser/onnxq.wasm");

const notices = [
  "../LICENSE",
  "../python/THIRD_PARTY_LICENSES",
  "node_modules/@huggingface/hub/LICENSE",
  process.argv[3],
];
writeFileSync("dist/LICENSES", notices.map((file) => readFileSync(file, "utf8")).join("\n\n"));
