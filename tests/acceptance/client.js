// Runs one job in one client: node client.js JOB.json RESULT.json
// One process for each job, since the clients' native runtimes cannot share a process.

import { createReadStream } from "node:fs";
import { readFile, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import path from "node:path";
import { run } from "./tasks.js";

// `wasm` is the build that each client would otherwise fetch from its CDN.
const V4_WASM = "/client/node_modules/tjs4/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify";
const CLIENTS = {
  tjs4: { package: "tjs4", wasm: { mjs: `${V4_WASM}.mjs`, wasm: `${V4_WASM}.wasm` } },
  tjs3: { package: "tjs3", wasm: "/client/node_modules/tjs3/dist/" },
  tjs2: { package: "@xenova/transformers", wasm: "/client/node_modules/@xenova/transformers/dist/" },
};
const MEDIA_TYPES = { ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };

async function inNode(job) {
  return run(await import(CLIENTS[job.client].package), job, "cpu");
}

// Serves each folder of `roots` under its key, on the loopback interface.
async function serve(roots) {
  const server = createServer(async (request, response) => {
    // Parsing removes every "..", and nothing is unescaped afterwards.
    const [, key, ...rest] = new URL(request.url, "http://localhost").pathname.split("/");
    if (key === "") return response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>");
    const file = roots.has(key) ? path.join(roots.get(key), ...rest) : "";
    const status = await stat(file).catch(() => null);
    if (!status?.isFile()) return response.writeHead(404).end();
    const type = MEDIA_TYPES[path.extname(file)] ?? "application/octet-stream";
    response.writeHead(200, { "Content-Type": type, "Content-Length": status.size, "Cache-Control": "no-store" });
    createReadStream(file).pipe(response);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  return server;
}

async function inChromium(job) {
  const { chromium } = await import("playwright-core");
  const browser = await chromium.launch({
    executablePath: job.chromium,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const roots = { client: import.meta.dirname, models: job.models, input: path.dirname(job.image) };
  const server = await serve(new Map(Object.entries(roots)));
  try {
    const origin = `http://127.0.0.1:${server.address().port}`;
    const page = await browser.newPage();
    page.on("console", (message) => message.type() === "error" && console.error(message.text()));
    await page.goto(origin);
    return await page.evaluate(
      async ([client, job]) => {
        const tjs = await import(`/client/node_modules/${client.package}/dist/transformers.js`);
        Object.assign(tjs.env.backends.onnx.wasm, { wasmPaths: client.wasm, numThreads: 1 });
        const tasks = await import("/client/tasks.js");
        return tasks.run(tjs, job, "wasm");
      },
      [CLIENTS[job.client], { ...job, models: "/models/", image: `${origin}/input/${path.basename(job.image)}` }],
    );
  } finally {
    await browser.close();
    server.close();
  }
}

const [jobFile, resultFile] = process.argv.slice(2);
const job = JSON.parse(await readFile(jobFile, "utf8"));
const result = await (job.chromium ? inChromium(job) : inNode(job)).catch((error) => {
  console.error(error);
  return { error: String(error?.message ?? error) };
});
await writeFile(resultFile, JSON.stringify(result));
