// What this browser can run models on.
import { MODES } from "../choices";
import type { ModelFile } from "../shrink";

export const DEVICES = { wasm: "WebAssembly", webgpu: "WebGPU" };
export type Device = keyof typeof DEVICES;

export type Gpu = { isPresent: true; name: string; hasHalf: boolean } | { isPresent: false; reason: string };

const WASM_MEMORY = 2 ** 32;

export async function findGpu(): Promise<Gpu> {
  if (!isSecureContext) return { isPresent: false, reason: "Browsers offer it only to pages from HTTPS or localhost." };
  if (!("gpu" in navigator)) return { isPresent: false, reason: "This browser does not have it." };
  const adapter = await navigator.gpu.requestAdapter().catch(() => null);
  if (!adapter) return { isPresent: false, reason: "The browser found no GPU that it can use." };
  const { description, vendor, architecture, isFallbackAdapter } = adapter.info;
  const name = description || `${vendor} ${architecture}`.trim() || "an unnamed GPU";
  return {
    isPresent: true,
    name: isFallbackAdapter ? `${name}, which is software and far slower than a GPU` : name,
    hasHalf: adapter.features.has("shader-f16"),
  };
}

export const devicesWith = (gpu: Gpu): Device[] => (gpu.isPresent ? ["wasm", "webgpu"] : ["wasm"]);

/** Why it is no use to try the file there, if that is known beforehand. */
export function obstacle({ dtype, bytes }: ModelFile, device: Device, gpu: Gpu): string | undefined {
  const mode = dtype === "fp32" ? undefined : MODES[dtype];
  if (device === "wasm") return bytes < WASM_MEMORY ? undefined : "Too large for WebAssembly's 4 GB";
  if (mode?.isForCpu) return "Made for the CPU";
  return mode?.computesInHalf && gpu.isPresent && !gpu.hasHalf ? "This GPU has no float16" : undefined;
}
