// The tests run from npm/.tests, beside the models that make_models.py writes.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

import { type ErrorKind, OnnxqError } from "onnxq";

export const near = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
export const PLAIN = near("models/plain/model.onnx");
export const SPLIT = near("models/split");
export const LLAMA = near("models/llama");
export const CLI = near("../dist/node/cli.js");
export const EVERY_MODE = ["fp16", "q8", "int8", "uint8", "q4", "q4f16", "bnb4", "q2", "q2f16"] as const;

export function scratch(t: TestContext): string {
  const folder = mkdtempSync(join(tmpdir(), "npm-test-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function native(...words: string[]): string {
  return execFileSync(near("../../build/onnxq"), words, { encoding: "utf8", stdio: "pipe" });
}

export function start(words: string[], env: NodeJS.ProcessEnv = {}, program = CLI) {
  const child = spawn(process.execPath, [program, ...words], { env: { ...process.env, ...env } });
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  const end = ended.then(([stdout, stderr]) => ({ stdout, stderr, status: child.signalCode ?? child.exitCode }));
  return { child, end };
}

/** Every file below the folder, hidden ones too. */
export function filesOf(folder: string): Record<string, Buffer<ArrayBuffer>> {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  const files = names.filter((name) => statSync(join(folder, name)).isFile());
  return Object.fromEntries(files.map((name) => [name, readFileSync(join(folder, name))]));
}

export async function hashes(files: string | Record<string, Blob | Buffer>): Promise<Record<string, string>> {
  const result: Record<string, string> = {};
  for (const [name, file] of Object.entries(typeof files === "string" ? filesOf(files) : files)) {
    const bytes = file instanceof Blob ? new Uint8Array(await file.arrayBuffer()) : file;
    result[name] = createHash("sha256").update(bytes).digest("hex");
  }
  assert.notDeepEqual(result, {});
  return result;
}

export function refuses(call: Promise<unknown>, kind: ErrorKind, words: RegExp): Promise<void> {
  return assert.rejects(call, (error) => {
    assert.ok(error instanceof OnnxqError, String(error));
    assert.match(`${error.message}\n${error.hint}`, words);
    assert.equal(error.kind, kind);
    return true;
  });
}

/** Returns the address. */
export async function serve(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Stands in for the Hub, with the repositories test/llama and test/split. */
export function hub(): RequestListener {
  const repositories: Partial<Record<string, Record<string, Buffer>>> = {
    llama: { ...filesOf(LLAMA), "pytorch_model.bin": Buffer.from("unused"), "../config.json": Buffer.from("{}") },
    split: { ...filesOf(SPLIT), "onnx/model_q4.onnx": Buffer.from("unused") },
  };
  return (request, response) => {
    const route = /^(?:\/api\/models)?\/test\/(\w+)\/(tree|revision|resolve)\/\w+\/?([^?]*)/.exec(request.url ?? "");
    const [, name = "", action, path = ""] = route ?? [];
    const files = repositories[name];
    if (!files) return void response.writeHead(401).end();
    const listing = Object.entries(files).map(([path, { length }]) => ({ type: "file", path, size: length }));
    response.end(
      action === "resolve" ? files[path] : JSON.stringify(action === "tree" ? listing : { sha: "a".repeat(40) }),
    );
  };
}
