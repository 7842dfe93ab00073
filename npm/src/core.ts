// Starts the WebAssembly module, and answers what it asks of its host.
import load from "#emscripten";

import { OnnxqError } from "./error.js";
import { codeOf, failed, isOutOfMemory, MEMORY_HINT, type Reply, resultOf } from "./failure.js";
import { ERRNO, type FileSystem } from "./file-system.js";
import type { Answer, Ask, CalibrationJob, Question, RequestName, SampleChoice } from "./requests.js";
import type { Progress } from "./types.js";

export interface Host {
  files: FileSystem;
  onProgress?: (progress: Progress) => void;
  isAborted?: () => boolean;
  /** For the command line. */
  print?: (stream: "stdout" | "stderr", text: string) => void;
  hasTerminal?: () => boolean;
  /** As Calibrator in cli/calibrating.h. */
  prepare?: (choice: SampleChoice) => string;
  calibrate?: (job: CalibrationJob) => string[];
}

type Functions = Partial<Record<string, (...parameters: unknown[]) => unknown>>;

function needsNode(): never {
  throw new OnnxqError("usage", "calibrating needs Node", "give `calibration` the statistics of `onnxq calibrate`");
}

function hostFunctions(host: Host): object {
  const progress = (name: string, done: number, total: number): void => {
    const stage = name === "" ? "wait" : total === 0 ? "plan" : "write";
    host.onProgress?.({ stage, name, done, total });
  };
  return { isAborted: () => false, prepare: needsNode, ...host, progress };
}

/** Requests run on the calling thread, to their end. */
export async function startCore(module: WebAssembly.Module, host: Host): Promise<Ask> {
  const files = host.files as unknown as Functions;
  const functions = hostFunctions(host) as Functions;
  const state = { lacksMemory: false };

  // An exception must not unwind the C library, so the file system's become errno values.
  const orErrno = <Result>(call: () => Result): Result | number => {
    try {
      return call();
    } catch (error) {
      state.lacksMemory ||= isOutOfMemory(error);
      return -(ERRNO[isOutOfMemory(error) ? "ENOMEM" : (codeOf(error) ?? "")] ?? Number(ERRNO.EIO));
    }
  };

  const answer = (request: string): string => {
    const [name, parameters] = JSON.parse(request) as [string, unknown[]];
    try {
      const result = name in files ? orErrno(() => files[name]?.(...parameters)) : functions[name]?.(...parameters);
      return JSON.stringify({ result });
    } catch (error) {
      return JSON.stringify(
        host.isAborted?.() ? { error: { kind: "cancelled", message: "", hint: "" } } : failed(error),
      );
    }
  };

  const core = await load({
    instantiateWasm(imports, done) {
      done(new WebAssembly.Instance(module, imports));
    },
    answer,
    transfer: (isWrite, descriptor, bytes, offset) =>
      orErrno(() => host.files[isWrite ? "write" : "read"](descriptor, bytes, offset)),
  });

  return <Name extends RequestName>(name: Name, question: Question<Name>) => {
    const request = core.stringToNewUTF8(JSON.stringify([name, question]));
    const reply = JSON.parse(core.UTF8ToString(core._onnxq_request(request))) as Reply<Answer<Name>>;
    core._free(request);
    if ("error" in reply && state.lacksMemory) throw new OnnxqError("memory", reply.error.message, MEMORY_HINT);
    return resultOf(reply);
  };
}
