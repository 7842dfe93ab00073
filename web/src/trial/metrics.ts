// How far a variant's outputs are from the float model's, in the measures and limits of `onnxq verify`.
import type { Port } from "onnxq";

import { sum } from "../format";
import { indexOfLargest, type Tensors, type Values } from "./tensors";

/** Each is that of the output where it is worst. */
export interface Metrics {
  kl?: number;
  top1?: number;
  cosine?: number;
  snr?: number;
  equal?: number;
}

export type Verdict = "good" | "fair" | "poor";

type Pair<Side> = [expected: Side, actual: Side];

const LIMITS = [
  ["kl", 0.05, 0.25],
  ["cosine", 0.99, 0.95],
  ["snr", 15, 8],
  ["equal", 0.99, 0.9],
] as const;
const MASKED = -1e30;
const BEST_SNR = 150;

const mean = (values: number[]): number => sum(values) / values.length;

/** The sum of `term` over the places that the float model has not ruled out with an infinity. */
function total([expected, actual]: Pair<Float32Array>, term: (want: number, got: number) => number): number {
  let result = 0;
  expected.forEach((want, index) => {
    if (want > MASKED && want < Infinity) result += term(want, actual[index] ?? NaN);
  });
  return result;
}

/** Splits tensors into vectors of `width` elements. */
function vectors(pairs: Pair<Values>[], width: (dims: number[]) => number): Pair<Float32Array>[] {
  return pairs.flatMap(([expected, actual]) => {
    const size = width(expected.dims);
    return Array.from({ length: expected.data.length / size }, (_, index): Pair<Float32Array> => {
      const [begin, end] = [index * size, (index + 1) * size];
      return [expected.data.subarray(begin, end), actual.data.subarray(begin, end)];
    });
  });
}

const lastAxis = (dims: number[]): number => dims.at(-1) ?? 1;
const vectorOrMap = (dims: number[]): number =>
  dims.length > 3 ? dims.slice(1).reduce((count, size) => count * size, 1) : lastAxis(dims);

/** A map of logits has its classes in the second axis. */
function classesLast(values: Values): Values {
  if (values.dims.length !== 4) return values;
  const [, classes = 1, height = 1, width = 1] = values.dims;
  const area = height * width;
  const data = values.data.map((_, index) => {
    const [place, label] = [Math.floor(index / classes), index % classes];
    return values.data[(Math.floor(place / area) * classes + label) * area + (place % area)] ?? NaN;
  });
  return { dims: [data.length / classes, classes], data };
}

function divergence(pair: Pair<Float32Array>): number {
  const [wantTop = 0, gotTop = 0] = pair.map((logits) => logits[indexOfLargest(logits)]);
  const wantScale = wantTop + Math.log(total(pair, (want) => Math.exp(want - wantTop)));
  const gotScale = gotTop + Math.log(pair[1].reduce((mass, got) => mass + Math.exp(got - gotTop), 0));
  return Math.max(
    total(pair, (want, got) => Math.exp(want - wantScale) * (want - wantScale - (got - gotScale))),
    0,
  );
}

function cosine(pair: Pair<Float32Array>): number {
  if (total(pair, (want, got) => Math.abs(want - got)) === 0) return 1;
  const lengths = Math.sqrt(total(pair, (want) => want * want) * total(pair, (_, got) => got * got));
  return lengths > 0 ? total(pair, (want, got) => want * got) / lengths : 0;
}

function measure(port: Port, pairs: Pair<Values>[]): Metrics {
  const over = (term: (want: number, got: number) => number): number =>
    sum(pairs.map(([expected, actual]) => total([expected.data, actual.data], term)));
  if (over((_, got) => Number(!Number.isFinite(got))) > 0) throw new Error(`"${port.name}" has NaN or infinite values`);
  if (!/float|double/.test(port.type)) return { equal: over((want, got) => Number(want === got)) / over(() => 1) };

  const noise =
    over((want, got) => (want - got) ** 2) /
    Math.max(
      over((want) => want * want),
      1e-60,
    );
  const snr = Math.min(-10 * Math.log10(noise), BEST_SNR);
  if (pairs.some(([{ dims }]) => dims.length < 4 && lastAxis(dims) === 1)) return { snr };
  if (!/logits/i.test(port.name)) return { cosine: mean(vectors(pairs, vectorOrMap).map(cosine)), snr };
  const rows = vectors(
    pairs.map(([expected, actual]) => [classesLast(expected), classesLast(actual)]),
    lastAxis,
  );
  return {
    kl: mean(rows.map(divergence)),
    top1: mean(rows.map(([want, got]) => Number(indexOfLargest(want) === indexOfLargest(got)))),
  };
}

/** The lists hold the outputs of the same runs. Throws if the variant's are not even of the right form. */
export function compare(ports: Port[], expected: Tensors[], actual: Tensors[]): Metrics {
  const worst: Metrics = {};
  for (const port of ports) {
    const pairs = expected.flatMap((outputs, run): Pair<Values>[] => {
      const [want, got] = [outputs[port.name], actual[run]?.[port.name]];
      if (!want?.data.length) return [];
      if (want.data.some(Number.isNaN)) throw new Error(`the float model's "${port.name}" has NaN for these inputs`);
      if (got?.dims.join() === want.dims.join()) return [[want, got]];
      throw new Error(`"${port.name}" has the shape [${got?.dims.join(", ") ?? ""}], not [${want.dims.join(", ")}]`);
    });
    if (pairs.length === 0) continue;
    for (const [name, value] of Object.entries(measure(port, pairs)) as [keyof Metrics, number][]) {
      worst[name] = (name === "kl" ? Math.max : Math.min)(value, worst[name] ?? value);
    }
  }
  return worst;
}

/** That of the worst measure, or nothing if there is none. */
export function verdictOf(metrics: Metrics): Verdict | undefined {
  const misses = LIMITS.flatMap(([name, good, fair]) => {
    const value = metrics[name];
    if (value === undefined) return [];
    return [good, fair].filter((limit) => !(good < fair ? value <= limit : value >= limit)).length;
  });
  return misses.length > 0 ? (["good", "fair", "poor"] as const)[Math.max(...misses)] : undefined;
}

export function describeMetrics({ kl, top1, cosine: similarity, snr, equal }: Metrics): string[] {
  return [
    kl !== undefined && `KL ${kl < 1e-4 ? "<0.0001" : kl.toPrecision(2)}`,
    top1 !== undefined && `top-1 ${Math.floor(100 * top1)}%`,
    similarity !== undefined && `cosine ${similarity.toFixed(4)}`,
    snr !== undefined && `SNR ${Math.floor(snr)} dB`,
    equal !== undefined && `${Math.floor(100 * equal)}% equal`,
  ].filter((text) => text !== false);
}
