// Where a model's bytes are.
import { OnnxqError, type InspectReport } from "onnxq";

import type { Files } from "./folder";
import { counted, sum } from "./format";

export interface Share {
  name: string;
  bytes: number;
}

export interface Footprint {
  name: string;
  bytes: number;
  facts: string[];
  /** Largest first. They add up to `bytes`. */
  shares: Share[];
  largest: (Share & { type: string; shape: number[] })[];
}

const MOST_SHARES = 5;
const MOST_TENSORS = 10;

const largestFirst = <Item extends Share>(items: Item[]): Item[] => items.toSorted((a, b) => b.bytes - a.bytes);

function leading(shares: Share[], bytes: number): Share[] {
  const first = largestFirst(shares).slice(0, MOST_SHARES);
  return [...first, { name: "The rest", bytes: bytes - sum(first.map((share) => share.bytes)) }].filter(
    (share) => share.bytes > 0,
  );
}

const parameters = (count: number): string =>
  `${count.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 })} parameters`;

/** Groups the weights by the operator that reads them. */
export function modelFootprint(report: InspectReport): Footprint {
  const opset = report.opsets.find(({ domain }) => domain === "" || domain === "ai.onnx");
  return {
    name: report.path,
    bytes: report.bytes,
    facts: [
      parameters(sum(report.bytes_by_type.map(({ elements }) => elements))),
      counted(report.nodes, "node"),
      ...(opset ? [`opset ${opset.version}`] : []),
    ],
    shares: leading(report.bytes_by_reader, report.bytes),
    largest: report.largest_tensors,
  };
}

type Header = Record<string, { dtype: string; shape: number[]; data_offsets: [number, number] }>;

async function tensorsIn(path: string, file: Blob): Promise<Footprint["largest"]> {
  try {
    const length = Number(new DataView(await file.slice(0, 8).arrayBuffer()).getBigUint64(0, true));
    if (length > file.size - 8) throw new RangeError();
    return Object.entries(JSON.parse(await file.slice(8, 8 + length).text()) as Header)
      .filter(([name]) => name !== "__metadata__")
      .map(([name, { dtype, shape, data_offsets: offsets }]) => ({
        name,
        type: dtype,
        shape,
        bytes: offsets[1] - offsets[0],
      }));
  } catch (error) {
    if (error instanceof DOMException) throw error;
    throw new OnnxqError("input", `${path} is not a safetensors file`, "Download or save it again.");
  }
}

/** Groups the weights whose names differ only in numbers, as those of the layers do. */
export async function checkpointFootprint(files: Files): Promise<Footprint> {
  const shards = Object.entries(files).filter(([path]) => /^[^/]+\.safetensors$/.test(path));
  const tensors = (await Promise.all(shards.map(([path, file]) => tensorsIn(path, file)))).flat();
  const groups = new Map<string, number>();
  for (const { name, bytes } of tensors) {
    const group = name.replace(/\.\d+(?=\.)/g, ".*");
    groups.set(group, (groups.get(group) ?? 0) + bytes);
  }
  const bytes = sum(shards.map(([, file]) => file.size));
  return {
    name: shards.length > 1 ? counted(shards.length, "safetensors file") : (shards[0]?.[0] ?? ""),
    bytes,
    facts: [
      parameters(sum(tensors.map(({ shape }) => shape.reduce((count, size) => count * size, 1)))),
      counted(tensors.length, "tensor"),
      ...new Set(tensors.map(({ type }) => type)),
    ],
    shares: leading(
      [...groups].map(([name, size]) => ({ name, bytes: size })),
      bytes,
    ),
    largest: largestFirst(tensors).slice(0, MOST_TENSORS),
  };
}
