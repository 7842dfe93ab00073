// Tiny models with seeded random weights, as folders of bytes.
import { createRequire } from "node:module";
import path from "node:path";

import type { onnx as Schema } from "../node_modules/onnxruntime-web/lib/onnxjs/ort-schema/protobuf/onnx";
import { filled, seededRandom } from "../src/trial/tensors";

export type Tree = Record<string, Uint8Array | string>;

// onnxruntime-web holds ONNX's compiled schema, though not among its exports.
const require = createRequire(import.meta.url);
const { onnx } = require(
  path.join(require.resolve("onnxruntime-web"), "../../lib/onnxjs/ort-schema/protobuf/onnx.js"),
) as {
  onnx: typeof Schema;
};

export const WIDTH = 64;

function weights(dims: number[], seed: number): Float32Array {
  const random = seededRandom(seed);
  return filled(dims, () => (dims.length === 1 ? 1 : 0.4 * (random() - 0.5))).data;
}

const bytesOf = (values: Float32Array): Uint8Array => new Uint8Array(values.buffer);
const MATRIX = weights([WIDTH, WIDTH], 1);

/** What `product` computes for one row. */
export const timesMatrix = (row: Float32Array): Float32Array =>
  row.map((_, column) => row.reduce((total, value, at) => total + value * (MATRIX[at * WIDTH + column] ?? NaN), 0));

interface ProductOptions {
  input?: string;
  shape?: (number | string)[];
  weight?: string;
  /** Stores the weight in a file of this name. */
  dataFile?: string;
  copies?: number;
}

/** The model y = Tile(Reshape(x, [-1, 64]), [copies, 1]) W, under the name `file`. */
export function product(
  file: string,
  { input = "x", shape = ["batch", WIDTH], weight = "w", dataFile, copies = 1 }: ProductOptions = {},
): Tree {
  const { FLOAT, INT64 } = onnx.TensorProto.DataType;
  const port = (name: string, axes: (number | string)[]) => {
    const dim = axes.map((axis) => (typeof axis === "number" ? { dimValue: axis } : { dimParam: axis }));
    return { name, type: { tensorType: { elemType: FLOAT, shape: { dim } } } };
  };
  const storage = dataFile
    ? { dataLocation: onnx.TensorProto.DataLocation.EXTERNAL, externalData: [{ key: "location", value: dataFile }] }
    : { rawData: bytesOf(MATRIX) };
  const model = onnx.ModelProto.encode({
    irVersion: 8,
    opsetImport: [{ domain: "", version: 18 }],
    graph: {
      name: "product",
      input: [port(input, shape)],
      output: [port("y", ["rows", WIDTH])],
      initializer: [
        { name: weight, dataType: FLOAT, dims: [WIDTH, WIDTH], ...storage },
        { name: "shape", dataType: INT64, dims: [2], int64Data: [-1, WIDTH] },
        { name: "copies", dataType: INT64, dims: [2], int64Data: [copies, 1] },
      ],
      node: [
        { opType: "Reshape", input: [input, "shape"], output: ["flat"] },
        { opType: "Tile", input: ["flat", "copies"], output: ["tiled"] },
        { opType: "MatMul", input: ["tiled", weight], output: ["y"] },
      ],
    },
  }).finish();
  return { [file]: model, ...(dataFile && { [path.posix.join(file, "..", dataFile)]: bytesOf(MATRIX) }) };
}

function safetensors(shapes: [name: string, shape: number[]][]): Uint8Array {
  const header: Record<string, object> = {};
  let end = 0;
  const blocks = shapes.map(([name, shape], seed) => {
    const block = bytesOf(weights(shape, seed));
    header[name] = { dtype: "F32", shape, data_offsets: [end, (end += block.length)] };
    return block;
  });
  const text = Buffer.from(JSON.stringify(header));
  return Buffer.concat([new Uint8Array(BigUint64Array.of(BigInt(text.length)).buffer), text, ...blocks]);
}

const LETTERS = "abcdefghijklmnopqrstuvwxyz".split("");
const VOCABULARY = ["[UNK]", "[END]", ...LETTERS, ...LETTERS.map((letter) => `##${letter}`)];
const TOKENIZER = JSON.stringify({
  added_tokens: [],
  normalizer: { type: "Lowercase" },
  pre_tokenizer: { type: "Whitespace" },
  post_processor: null,
  decoder: null,
  model: {
    type: "WordPiece",
    unk_token: "[UNK]",
    continuing_subword_prefix: "##",
    vocab: Object.fromEntries(VOCABULARY.map((token, id) => [token, id])),
  },
});

/** A checkpoint whose tensors have WIDTH elements along each axis, but for those of `others`. */
function checkpoint(config: object, matrices: string[], gains: string[], others: Record<string, number[]>): Tree {
  const shapes = [
    ...matrices.map((name): [string, number[]] => [name, [WIDTH, WIDTH]]),
    ...gains.map((name): [string, number[]] => [name, [WIDTH]]),
    ...Object.entries(others),
  ];
  return {
    "config.json": JSON.stringify({
      vocab_size: VOCABULARY.length,
      eos_token_id: 1,
      tie_word_embeddings: true,
      ...config,
    }),
    "tokenizer.json": TOKENIZER,
    "tokenizer_config.json": "{}",
    "model.safetensors": safetensors(shapes.map(([name, shape]) => [`${name}.weight`, shape])),
  };
}

const under = (prefixes: string[], names: string[]): string[] =>
  prefixes.flatMap((prefix) => names.map((name) => `${prefix}.${name}`));

export function llama(changes: object = {}): Tree {
  const layers = ["model.layers.0", "model.layers.1"];
  const sizes = {
    hidden_size: WIDTH,
    intermediate_size: WIDTH,
    num_hidden_layers: 2,
    num_attention_heads: 2,
    num_key_value_heads: 2,
  };
  return checkpoint(
    { model_type: "llama", architectures: ["LlamaForCausalLM"], ...sizes, ...changes },
    [
      ...under(under(layers, ["self_attn"]), ["q_proj", "k_proj", "v_proj", "o_proj"]),
      ...under(under(layers, ["mlp"]), ["gate_proj", "up_proj", "down_proj"]),
    ],
    [...under(layers, ["input_layernorm", "post_attention_layernorm"]), "model.norm"],
    { "model.embed_tokens": [VOCABULARY.length, WIDTH] },
  );
}

export function t5(): Tree {
  const [encoder, decoder] = ["encoder.block.0.layer", "decoder.block.0.layer"];
  const selves = under([encoder, decoder], ["0.SelfAttention"]);
  const sizes = { d_model: WIDTH, d_ff: WIDTH, d_kv: WIDTH / 2, num_heads: 2, num_layers: 1 };
  return checkpoint(
    { model_type: "t5", architectures: ["T5ForConditionalGeneration"], decoder_start_token_id: 0, ...sizes },
    [
      ...under([...selves, `${decoder}.1.EncDecAttention`], ["q", "k", "v", "o"]),
      ...under([`${encoder}.1`, `${decoder}.2`], ["DenseReluDense.wi", "DenseReluDense.wo"]),
    ],
    [
      ...under([...under([encoder, decoder], ["0", "1"]), `${decoder}.2`], ["layer_norm"]),
      ...under(["encoder", "decoder"], ["final_layer_norm"]),
    ],
    {
      shared: [VOCABULARY.length, WIDTH],
      ...Object.fromEntries(under(selves, ["relative_attention_bias"]).map((name) => [name, [32, 2]])),
    },
  );
}

/** A quarter of a second of a tone, as a WAV file of two channels at 44.1 kHz. */
export function tone(): Uint8Array {
  const sound = Int16Array.from({ length: 22_050 }, (_, at) => 8000 * Math.sin(Math.floor(at / 2) / 16));
  const numbers = (...values: number[]) => new Uint8Array(Uint32Array.from(values).buffer);
  const format = numbers(16, 1 + (2 << 16), 44_100, 4 * 44_100, 4 + (16 << 16));
  const parts = ["RIFF", numbers(36 + sound.byteLength), "WAVEfmt ", format, "data", numbers(sound.byteLength)];
  return Buffer.concat([...parts.map((part) => Buffer.from(part)), new Uint8Array(sound.buffer)]);
}
