// A model in onnxruntime-web, fed and timed as Transformers.js would feed it.
import { InferenceSession, Tensor } from "onnxruntime-web/webgpu";
import type { Port } from "onnxq";

import { fileAt, parentOf, type Files } from "../folder";
import type { ModelFile } from "../shrink";
import type { Device } from "./devices";
import type { Sample } from "./samples";
import { filled, indexOfLargest, isCacheInput, isCacheOutput, row, type Tensors, type Values } from "./tensors";

const CACHED_STEPS = 4;
// A page's clock is coarse, so a round of timing repeats a quick model for this long.
const ROUND_MS = 20;
const MOST_ROUNDS = 20;
const TIMING_MS = 1500;

function toTensor(type: Tensor.Type, { dims, data }: Values): Tensor {
  if (type === "float32") return new Tensor(type, data, dims);
  if (type === "float16")
    return new Tensor(type, new Uint16Array(data.length ? Float16Array.from(data).buffer : []), dims);
  if (type === "string") return new Tensor(type, Array.from(data, String), dims);
  return new Tensor(type as "int32", Array.from(data), dims);
}

function toValues({ type, dims, data }: Tensor): Values {
  if (type === "float16" && data instanceof Uint16Array) throw new Error("this browser cannot read float16 outputs");
  return {
    dims: [...dims],
    data: data instanceof Float32Array ? data : Float32Array.from(data as Iterable<unknown>, Number),
  };
}

/** The inputs that follow from reading `tokens` from `start` on. */
function stepFeed(tokens: number[], start: number): Tensors {
  const fresh = tokens.length - start;
  return {
    input_ids: row(tokens.slice(start)),
    attention_mask: filled([1, tokens.length], () => 1),
    position_ids: filled([1, fresh], (at) => start + at),
    cache_position: filled([fresh], (at) => start + at),
    token_type_ids: filled([1, fresh], () => 0),
    use_cache_branch: filled([1], () => Number(start > 0)),
  };
}

/** One run of a sample. */
interface Step {
  /** Without the cache. */
  outputs: Tensors;
  milliseconds: number;
}

export class Model {
  /** What the last run left for the next. On WebGPU it stays in the GPU's memory. */
  private cache = new Map<string, Tensor>();

  private constructor(private readonly session: InferenceSession) {}

  static async load(files: Files, { path, dataFiles }: ModelFile, device: Device, outputs: Port[]): Promise<Model> {
    const onGpu = device === "webgpu" ? outputs.filter(({ name }) => isCacheOutput(name)) : [];
    const session = await InferenceSession.create(await fileAt(files, path).arrayBuffer(), {
      executionProviders: [device],
      externalData: dataFiles.map((data) => ({ path: data.slice(parentOf(path).length), data: fileAt(files, data) })),
      preferredOutputLocation: Object.fromEntries(onGpu.map(({ name }) => [name, "gpu-buffer"])),
      logSeverityLevel: 3,
    });
    return new Model(session);
  }

  async release(): Promise<void> {
    this.forget();
    await this.session.release();
  }

  /** The sample with the tokens that it left to the model. */
  async complete({ feed, tokens: opening, continuation }: Sample): Promise<Sample> {
    if (!opening || !continuation) return { feed, tokens: opening };
    this.forget();
    const tokens = [...opening];
    for (let start = 0; tokens.length < continuation.length; start = tokens.length - 1) {
      const { logits } = (await this.step({ ...feed, ...stepFeed(tokens, start) })).outputs;
      const next = logits && indexOfLargest(logits.data.subarray(-(logits.dims.at(-1) ?? 0)));
      if (next === undefined || (start > 0 && continuation.ends.includes(next))) break;
      tokens.push(next);
    }
    return { feed, tokens };
  }

  /** A decoder reads its last tokens one at a time, from its own cache, and the earlier ones in one step. */
  async play({ feed, tokens }: Sample): Promise<Step[]> {
    this.forget();
    if (!tokens) return [await this.step(feed)];
    const steps: Step[] = [];
    for (let [start, end] = [0, Math.max(tokens.length - CACHED_STEPS, 1)]; end <= tokens.length; start = end++) {
      steps.push(await this.step({ ...feed, ...stepFeed(tokens.slice(0, end), start) }));
    }
    return steps;
  }

  /** Milliseconds for a run, or for a decoder's token, in the best of a few rounds. Play the sample first. */
  async time(sample: Sample): Promise<number> {
    const deadline = performance.now() + TIMING_MS;
    let best = Infinity;
    for (let round = 0; round < MOST_ROUNDS && (round === 0 || performance.now() < deadline); round++) {
      let [spent, count] = [0, 0];
      while (spent < ROUND_MS) {
        const steps = await this.play(sample);
        for (const { milliseconds } of steps.length > 1 ? steps.slice(1) : steps)
          [spent, count] = [spent + milliseconds, count + 1];
      }
      best = Math.min(best, spent / count);
    }
    return best;
  }

  private forget(): void {
    for (const tensor of this.cache.values()) tensor.dispose();
    this.cache.clear();
  }

  private async step(values: Tensors): Promise<Step> {
    const feed: Record<string, Tensor> = {};
    for (const input of this.session.inputMetadata) {
      if (!input.isTensor) throw new Error(`its input "${input.name}" is not a tensor`);
      const { name, type, shape } = input;
      const noCache = () =>
        filled(
          shape.map((size, axis) => (typeof size === "number" && size > 0 ? size : Number(axis === 0))),
          () => 0,
        );
      const given = isCacheInput(name) ? noCache() : values[name];
      if (given) feed[name] = this.cache.get(name) ?? toTensor(type, given);
    }
    const began = performance.now();
    const results = await this.session.run(feed);
    const milliseconds = performance.now() - began;

    const outputs: Tensors = {};
    for (const [name, tensor] of Object.entries(results)) {
      const past = name.replace("present", "past_key_values");
      if (!isCacheOutput(name)) {
        outputs[name] = toValues(tensor);
      } else if (name.includes(".encoder.") && this.cache.has(past)) {
        // Cross-attention's cache is written once: later steps return placeholders.
        tensor.dispose();
      } else {
        this.cache.get(past)?.dispose();
        this.cache.set(past, tensor);
      }
    }
    return { outputs, milliseconds };
  }
}
