// Runs the instrumented model that the core writes, one slice at a time on all samples, and records what it shows.
import { basename } from "node:path";

import { OnnxqError } from "../error.js";
import type { Instrumented } from "../requests.js";
import type { Generator } from "./generator.js";
import { Session, type Tensors } from "./session.js";
import type { StatisticsFile } from "./statistics-file.js";
import { Channels, Hessian } from "./sums.js";

// What follows a generator's last weight shows only the range of its logits, which so few texts show well enough.
const TAIL_EVERY = 16;

type Group = Instrumented["inputs"][number] & { index: number; channels: Channels };
type Slice = Instrumented["slices"][number];

export interface Observation {
  model: string;
  generator: Generator;
  texts: readonly number[][];
  file: StatisticsFile;
  gram: Session;
  threads: number;
  /** For the Hessians of one pass over the texts. */
  memory: number;
  onProgress: (share: number) => void;
}

function floats(values: Tensors, name: string): Float32Array {
  return (values[name]?.data as Float32Array | undefined) ?? new Float32Array();
}

/** Divides the groups whose Hessian fits into the memory. */
function passesOf(groups: readonly Group[], memory: number): Group[][] {
  const passes: Group[][] = [[]];
  let free = memory;
  for (const group of groups) {
    const size = Hessian.heldBytes(group.depth);
    if (size > memory) continue;
    if (size > free) {
      passes.push([]);
      free = memory;
    }
    passes.at(-1)?.push(group);
    free -= size;
  }
  return passes;
}

export class Observer {
  readonly #groups: Group[];
  readonly #ranges = new Map<string, [low: number, high: number]>();
  /** For each text, the values that later slices take. */
  readonly #carried: Tensors[];

  constructor(
    private readonly job: Observation,
    private readonly shown: Instrumented,
  ) {
    this.#groups = shown.inputs.map((group, index) => ({ ...group, index, channels: new Channels(group.depth) }));
    this.#carried = job.texts.map(() => ({}));
  }

  /** Adds the model to the file, and returns warnings. `data` describes the texts. */
  async observe(data: string): Promise<string[]> {
    for (const [place, slice] of this.shown.slices.entries()) {
      await this.#observeSlice(slice, place);
      const needed = new Set(this.shown.slices.slice(place + 1).flatMap(({ taken }) => taken));
      for (const [index, values] of this.#carried.entries()) {
        this.#carried[index] = Object.fromEntries(Object.entries(values).filter(([name]) => needed.has(name)));
      }
    }
    this.#save(data);
    return this.#warnings();
  }

  async #observeSlice(slice: Slice, place: number): Promise<void> {
    const { model, texts, threads, file } = this.job;
    const session = await Session.open(slice.path, model, threads);
    const groups = this.#groups.filter(({ outputs }) => outputs.some((name) => session.outputs.includes(name)));
    const every = place > 0 && slice.given.length === 0 && groups.length === 0 ? TAIL_EVERY : 1;
    const passes = passesOf(groups, this.job.memory);
    for (const [pass, members] of passes.entries()) {
      const hessians = new Map(members.map((group) => [group, new Hessian(group.depth, this.job.gram)]));
      for (let text = 0; text < texts.length; text += every) {
        for (const values of await this.#run(session, slice, text)) {
          if (pass === 0) this.#summarise(groups, values);
          for (const [{ outputs }, hessian] of hessians) {
            for (const name of outputs) await hessian.add(floats(values, name));
          }
        }
        this.job.onProgress((place + (pass + (text + 1) / texts.length) / passes.length) / this.shown.slices.length);
      }
      for (const [{ index, channels }, hessian] of hessians) {
        if (channels.rows > 0)
          file.add(`${this.shown.fingerprint}/inputs/${index}/hessian`, await hessian.lowerTriangle());
      }
    }
    await session.close();
    const broken = groups.find(({ channels }) => !channels.isFinite);
    if (broken) {
      const message = `${model}: the input of weight ${JSON.stringify(broken.weights[0])} is NaN, infinite or huge`;
      throw new OnnxqError("input", message, "give text that suits the model with --data");
    }
  }

  /** The outputs of each run. A merged decoder, which is never sliced, reads its last token in its other branch. */
  async #run(session: Session, slice: Slice, text: number): Promise<Tensors[]> {
    const { generator } = this.job;
    const tokens = this.job.texts[text]!;
    const carried = this.#carried[text]!;
    const steps = generator.isMerged && tokens.length > 1;
    const wanted = new Set([
      ...this.#groups.flatMap(({ outputs }) => outputs),
      ...this.shown.extremes.map(({ output }) => output),
      ...slice.given,
      ...(steps ? generator.cacheOutputs : []),
    ]);
    const outputs = session.outputs.filter((name) => wanted.has(name));
    if (outputs.length === 0) return [];
    const first = await session.run({ ...generator.feed([steps ? tokens.slice(0, -1) : tokens]), ...carried }, outputs);
    for (const name of slice.given) carried[name] = first[name]!;
    return steps ? [first, await session.run(generator.feed([tokens], first), outputs)] : [first];
  }

  #summarise(groups: readonly Group[], values: Tensors): void {
    for (const { outputs, channels } of groups) {
      for (const name of outputs) channels.add(floats(values, name));
    }
    for (const { output, values: names } of this.shown.extremes) {
      const ends = floats(values, output);
      for (let index = 0; index < ends.length / 2; index++) {
        const [low, high] = [ends[2 * index]!, ends[2 * index + 1]!];
        // Reversed for a value that is empty, as a cache is before the first step.
        if (!(low <= high)) continue;
        const [least, greatest] = this.#ranges.get(names[index]!) ?? [0, 0];
        this.#ranges.set(names[index]!, [Math.min(least, low), Math.max(greatest, high)]);
      }
    }
  }

  #save(data: string): void {
    const { file, model } = this.job;
    const { fingerprint } = this.shown;
    for (const { index, channels } of this.#groups) {
      for (const name of channels.rows > 0 ? (["low", "high", "energy"] as const) : []) {
        file.add(`${fingerprint}/inputs/${index}/${name}`, channels[name]);
      }
    }
    file.add(`${fingerprint}/ranges`, Float32Array.from([...this.#ranges.values()].flat()), [this.#ranges.size, 2]);
    file.models[fingerprint] = {
      name: basename(model),
      data,
      inputs: this.#groups.map(({ weights, depth, channels }) => ({ weights, depth, rows: channels.rows })),
      values: [...this.#ranges.keys()],
      histograms: [],
    };
  }

  #warnings(): string[] {
    const name = basename(this.job.model);
    const seen = this.#groups.filter(({ channels }) => channels.rows > 0);
    const rows = Math.max(0, ...seen.map(({ channels }) => channels.rows));
    const depth = Math.max(0, ...seen.map((group) => group.depth));
    const warnings: string[] = [];
    if (rows < depth) {
      warnings.push(`${name} saw ${rows} rows of input, and has weights of depth ${depth}. More data would gain more.`);
    }
    if (Hessian.heldBytes(depth) > this.job.memory) {
      warnings.push(`Some Hessians of ${name} do not fit in --memory, so their weights get no error feedback.`);
    }
    return warnings;
  }
}
