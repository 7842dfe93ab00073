// The modes and targets on offer, in the visitor's words.
import type { Mode, Target } from "onnxq";

export interface Choice {
  modes: Mode[];
  target: Target;
}

interface ModeFacts {
  use: string;
  isCommon?: true;
  /** WebGPU has none of its operators. */
  isForCpu?: true;
  computesInHalf?: true;
}

export const MODES: Record<Mode, ModeFacts> = {
  q8: { use: "8 bits, for WebAssembly and CPUs", isCommon: true, isForCpu: true },
  q4f16: { use: "4 bits, for WebGPU", isCommon: true, computesInHalf: true },
  q4: { use: "4 bits, for GPUs without float16", isCommon: true },
  fp16: { use: "16 bits, the closest, for WebGPU", isCommon: true, computesInHalf: true },
  int8: { use: "As q8, with signed weights", isForCpu: true },
  uint8: { use: "As q8, with unsigned weights", isForCpu: true },
  bnb4: { use: "4 bits; q4 is faster and closer", isForCpu: true },
  q2: { use: "2 bits; few models survive it" },
  q2f16: { use: "As q2, for WebGPU", computesInHalf: true },
};

export const TARGETS: Record<Target, string> = {
  default: "Transformers.js 3.8 and 4",
  tjs4: "Transformers.js 4",
  webgpu: "Transformers.js 4, WebGPU only",
  wasm: "WebAssembly, with fast 4 bits",
  tjs2: "Transformers.js 2 as well",
  ort: "Native ONNX Runtime 1.26+",
  onnx: "Any runtime of opset 21",
};

export const ALL_MODES = Object.keys(MODES) as Mode[];

export const modesOf = (target: Target): Mode[] => (target === "tjs2" ? ["q8"] : ALL_MODES);
