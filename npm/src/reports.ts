// The reports are the objects that the command line prints with `--json`, key for key.

export type Mode = "fp16" | "q8" | "int8" | "uint8" | "q4" | "q4f16" | "bnb4" | "q2" | "q2f16";

/** What the optimiser made of one kind of pattern: the places that it fused or, with a reason, those that it left. */
export interface Fusion {
  pattern: string;
  count: number;
  reason: string;
}

export interface VariantReport {
  mode: Mode;
  path: string;
  data_files: string[];
  /** Data files included. */
  bytes: number;
  /** The large weights that are stored as they were. */
  kept: { name: string; bytes: number; reason: string }[];
  warnings: string[];
  has_half_cache: boolean;
}

export interface ModelReport {
  input: string;
  input_bytes: number;
  variants: VariantReport[];
  nodes: number;
  optimized_nodes: number;
  fusions: Fusion[];
}

export interface QuantizeReport {
  models: ModelReport[];
  /** The quantize_config.json that records the run. */
  config: string;
  warnings: string[];
  dry_run: boolean;
  seconds: number;
}

export interface OptimizedModel {
  input: string;
  input_bytes: number;
  path: string;
  data_files: string[];
  bytes: number;
  nodes: number;
  optimized_nodes: number;
  fusions: Fusion[];
  warnings: string[];
}

export interface OptimizeReport {
  models: OptimizedModel[];
  warnings: string[];
  dry_run: boolean;
  seconds: number;
}

/** An input that a caller must feed, or an output. */
export interface Port {
  name: string;
  /** Such as "float32". */
  type: string;
  /** Each axis is a size, a symbol, or null if it has neither. The shape is null if the rank is unknown. */
  shape: (number | string | null)[] | null;
}

/** The stored tensors of one element type, or of one kind of reader. */
export interface TensorGroup {
  name: string;
  tensors: number;
  elements: number;
  bytes: number;
}

export interface InspectReport {
  path: string;
  data_files: string[];
  bytes: number;
  ir_version: number;
  opsets: { domain: string; version: number }[];
  inputs: Port[];
  outputs: Port[];
  nodes: number;
  subgraphs: number;
  functions: number;
  operators: { name: string; count: number }[];
  quantized_operators: { name: string; count: number }[];
  bytes_by_type: TensorGroup[];
  bytes_by_reader: TensorGroup[];
  largest_tensors: { name: string; type: string; shape: number[]; bytes: number; reader: string }[];
  optimized_nodes: number;
  fusions: Fusion[];
}
