import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { absoluteCorePath, corePath, systemPath } from "../src/node/paths.js";
import { hashes, LLAMA, native, near, PLAIN, scratch, SPLIT, start } from "./support.js";

async function untilWriting(folder: string): Promise<void> {
  while (!existsSync(folder) || !readdirSync(folder).some((name) => name.startsWith(".onnxq-"))) await setTimeout(2);
}

test("it prints what the native program prints", async () => {
  for (const words of [
    ["inspect", PLAIN],
    ["convert", "--help"],
  ]) {
    assert.deepEqual(await start(words).end, { status: 0, stdout: native(...words), stderr: "" });
  }
  const { version } = JSON.parse(readFileSync(near("../package.json"), "utf8")) as { version: string };
  assert.equal((await start(["--version"]).end).stdout, `onnxq ${version}\nsimd: WASM\n`);
});

test("errors have the native statuses, and say what needs Python", async (t) => {
  const output = `${scratch(t)}/out`;
  const cases: [string[], number, RegExp][] = [
    [["quantize", PLAIN, "--mode", "q5"], 2, /^error: .*"q5"/],
    [["convert", LLAMA], 2, /^error: no output was given/],
    [["convert", LLAMA, "-o", output, "--revision", "v1"], 2, /is a folder/],
    [["convert", LLAMA, "-o", output, "--export"], 1, /PyTorch/],
    [["convert", LLAMA, "-o", SPLIT], 1, /already holds a model/],
    [["convert", "./no\x1bwhere", "-o", output], 1, /"\.\/no\\u001bwhere" is neither a folder nor/],
    [["verify", PLAIN], 1, /`onnxq verify` is in onnxq's Python package/],
  ];
  for (const [words, status, message] of cases) {
    const end = await start(words).end;
    assert.match(end.stderr, message);
    assert.deepEqual([end.status, end.stdout], [status, ""]);
  }
  assert.ok(!existsSync(output));
});

test("Ctrl-C leaves nothing, and the run after a kill is not held up", { timeout: 60_000 }, async (t) => {
  const [folder, temporary] = [scratch(t), scratch(t)];
  const words = ["quantize", `${SPLIT}/onnx/model.onnx`, "--max-file-size", "1MB", "-o"];
  for (const signal of ["SIGINT", "SIGKILL"] as const) {
    const { child, end } = start([...words, `${folder}/out`], { TMPDIR: temporary });
    await untilWriting(`${folder}/out`);
    child.kill(signal);
    assert.equal((await end).status, signal);
    assert.equal(readdirSync(folder).length, signal === "SIGINT" ? 0 : 1);
  }
  assert.equal((await start([...words, `${folder}/out`], { TMPDIR: temporary }).end).status, 0);
  native(...words, `${folder}/native`);
  assert.deepEqual(await hashes(`${folder}/out`), await hashes(`${folder}/native`));
  assert.deepEqual(readdirSync(temporary), []);
});

test("paths of Windows survive the core", () => {
  assert.equal(corePath("C:\\models\\a.onnx", true), "C:/models/a.onnx");
  assert.equal(absoluteCorePath("C:\\models", true), "/C:/models");
  assert.equal(absoluteCorePath("\\\\server\\share", true), "//server/share");
  for (const path of ["D:/a/b", "/D:/a/b", "/C:/work/D:/a/b"]) assert.equal(systemPath(path, true), "D:/a/b");
  assert.equal(systemPath("/D:", true), "D:/");
  assert.equal(systemPath("a/D:/b\\c", false), "a/D:/b\\c");
});

test("the package has its entry points, no script and no native code", () => {
  const listing = execFileSync("npm", ["pack", "--dry-run", "--json"], { cwd: near(".."), encoding: "utf8" });
  const [{ files }] = JSON.parse(listing) as [{ files: { path: string }[] }];
  const paths = files.map(({ path }) => path);
  const manifest = readFileSync(near("../package.json"), "utf8");
  for (const [path] of manifest.matchAll(/dist\/\w+\/[^"]+/g)) assert.ok(paths.includes(path), path);
  assert.ok(!("scripts" in (JSON.parse(manifest) as object)));
  assert.deepEqual(
    paths.filter((path) => !/\.(js|d\.ts|wasm|json|md)$/.test(path)),
    ["dist/LICENSES"],
  );
});
