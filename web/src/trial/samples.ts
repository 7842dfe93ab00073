// Chooses a value for every input of a model, from the names that Transformers.js knows them by.
import { Tokenizer } from "@huggingface/tokenizers";
import type { Port } from "onnxq";

import type { Files } from "../folder";
import { counted } from "../format";
import { messageOf } from "../problem";
import type { Material } from "./material";
import { pixelValues, type PictureSettings } from "./pictures";
import { normalized, syntheticSound, whisperFeatures } from "./sound";
import { filled, isCacheInput, row, seededRandom, type Tensors, type Values } from "./tensors";

export interface Sample {
  feed: Tensors;
  /** Only for a decoder with a cache: the tokens that it reads, while `feed` stays the same. */
  tokens?: number[];
  /** The first model to run adds its likeliest tokens, up to this length or one of these ends. */
  continuation?: { length: number; ends: number[] };
}

export interface Samples {
  samples: Sample[];
  /** Such as "3 texts". */
  description: string;
  /** Whether something synthetic or random stands in for real data. */
  isMadeUp: boolean;
}

/** An encoder's samples, and its float model's outputs for them. */
export interface Encoded extends Samples {
  outputs: Tensors[];
}

export interface SamplesRequest {
  inputs: Port[];
  outputs: Port[];
  files: Files;
  material: Material;
  encoded?: Encoded;
}

interface Config {
  vocab_size?: number;
  max_position_embeddings?: number;
  n_positions?: number;
  image_size?: number;
  bos_token_id?: number | null;
  eos_token_id?: number | number[] | null;
  pad_token_id?: number | null;
  decoder_start_token_id?: number | null;
  forced_decoder_ids?: [position: number, token: number | null][] | null;
  no_timestamps_token_id?: number;
  text_config?: Config;
  vision_config?: Config;
}

type Size = number | { height?: number; width?: number; shortest_edge?: number };

interface Preprocessor extends PictureSettings {
  size?: Size;
  crop_size?: Size;
  feature_extractor_type?: string;
  feature_size?: number;
}

const LONGEST_TEXT = 64;
const GENERATED_TOKENS = 24;
const FREE_LENGTH = 16;
const FREE_SIDE = 224;
const MADE_UP_SAMPLES = 3;
const STEP_INPUTS = ["input_ids", "attention_mask", "position_ids", "token_type_ids", "cache_position"];

async function readJson(files: Files, path: string): Promise<object | undefined> {
  try {
    return files[path] && (JSON.parse(await files[path].text()) as object);
  } catch (error) {
    throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
  }
}

/** The port's shape, with `wishes` for the axes that it leaves free. */
const sized = ({ shape }: Port, wishes: number[], other = 1): number[] =>
  shape?.map((size, axis) => (typeof size === "number" && size > 0 ? size : (wishes[axis] ?? other))) ?? wishes;

const nth = <Item>(items: Item[], index: number): Item | undefined => items[index % items.length];

class Sampler {
  /** What the samples are made of, and how many different ones each source gives. */
  readonly sources = new Map<string, number>();
  isMadeUp = false;
  private readonly random = seededRandom(0);

  constructor(
    private readonly request: SamplesRequest,
    private readonly config: Config,
    private readonly preprocessor: Preprocessor,
    private readonly tokenizer: Tokenizer | undefined,
  ) {}

  sample(index: number): Sample {
    const { inputs, outputs } = this.request;
    const names = inputs.map(({ name }) => name);
    const decodes =
      names.includes("input_ids") && names.some(isCacheInput) && outputs.some(({ name }) => name === "logits");
    const ports = inputs.filter(({ name }) => !isCacheInput(name) && !(decodes && STEP_INPUTS.includes(name)));

    const feed = this.fromEncoder(index);
    const crosses = "encoder_hidden_states" in feed;
    for (const port of ports) {
      const content = this.content(port, index);
      if (content) feed[port.name] = content;
    }
    // Masks come last, as they follow the shapes of the rest.
    for (const port of ports.toSorted((a, b) => Number(a.name.endsWith("_mask")) - Number(b.name.endsWith("_mask")))) {
      feed[port.name] ??= this.companion(port, feed);
    }
    if (!decodes) return { feed };
    return crosses ? { feed, ...this.opening() } : { feed, tokens: this.tokens(index) };
  }

  private use(source: string, count: number, isMadeUp: boolean): void {
    this.sources.set(source, count);
    this.isMadeUp ||= isMadeUp;
  }

  private fromEncoder(index: number): Tensors {
    const { encoded, inputs } = this.request;
    const states = encoded?.outputs[index]?.last_hidden_state;
    if (!states || !inputs.some(({ name }) => name === "encoder_hidden_states")) return {};
    this.use(`the float encoder's output for ${encoded.description}`, encoded.samples.length, encoded.isMadeUp);
    return { encoder_hidden_states: states };
  }

  /** The tokens with which a decoder begins behind its encoder. */
  private opening(): Omit<Sample, "feed"> {
    const { decoder_start_token_id, bos_token_id, eos_token_id, forced_decoder_ids, no_timestamps_token_id } =
      this.config;
    const tokens = [decoder_start_token_id ?? bos_token_id ?? 0];
    // Whisper leaves the language open. That of English follows its start token.
    for (const [, token] of forced_decoder_ids ?? []) tokens.push(token ?? (decoder_start_token_id ?? 0) + 1);
    if (no_timestamps_token_id && !tokens.includes(no_timestamps_token_id)) tokens.push(no_timestamps_token_id);
    const length = Math.min(GENERATED_TOKENS, this.longest());
    return { tokens, continuation: { length, ends: [eos_token_id ?? []].flat() } };
  }

  private longest(): number {
    return Math.min(LONGEST_TEXT, this.config.max_position_embeddings ?? this.config.n_positions ?? Infinity);
  }

  private tokens(index: number): number[] {
    const { texts } = this.request.material;
    if (!this.tokenizer) {
      this.use("random tokens, as there is no tokenizer.json", MADE_UP_SAMPLES, true);
      const length = Math.min(FREE_LENGTH, this.longest());
      return Array.from({ length }, () => Math.floor(this.random() * (this.config.vocab_size ?? 100)));
    }
    this.use(counted(texts.length, "text"), texts.length, false);
    return this.tokenizer.encode(nth(texts, index) ?? "").ids.slice(0, this.longest());
  }

  private content(port: Port, index: number): Values | undefined {
    if (port.name === "input_ids") {
      const tokens = this.tokens(index);
      const dims = sized(port, [1, tokens.length]);
      return filled(dims, (at) => tokens[at % (dims[1] ?? 1)] ?? this.config.pad_token_id ?? 0);
    }
    if (port.name === "pixel_values" && port.shape?.length === 4) return this.picture(port, index);
    if (port.name === "input_values" && port.shape?.length === 2) return row(normalized(this.sound(index)));
    if (port.name === "input_features" && this.preprocessor.feature_extractor_type === "WhisperFeatureExtractor") {
      return whisperFeatures(this.sound(index), this.preprocessor.feature_size ?? 80);
    }
    return undefined;
  }

  private picture(port: Port, index: number): Values {
    const { pictures } = this.request.material;
    const count = pictures.length || MADE_UP_SAMPLES;
    this.use(counted(count, pictures.length > 0 ? "picture" : "synthetic picture"), count, pictures.length === 0);
    const size = this.preprocessor.crop_size ?? this.preprocessor.size ?? this.config.image_size ?? FREE_SIDE;
    const {
      shortest_edge: side = FREE_SIDE,
      height = side,
      width = side,
    } = typeof size === "number" ? { shortest_edge: size } : size;
    return pixelValues(nth(pictures, index) ?? index, sized(port, [1, 3, height, width]), this.preprocessor);
  }

  private sound(index: number): Float32Array {
    const { sounds } = this.request.material;
    const count = sounds.length || 1;
    this.use(counted(count, sounds.length > 0 ? "sound" : "synthetic sound"), count, sounds.length === 0);
    return nth(sounds, index) ?? syntheticSound();
  }

  private companion(port: Port, feed: Tensors): Values {
    const { name, type } = port;
    const lead = name === "encoder_attention_mask" ? feed.encoder_hidden_states : (feed.input_ids ?? feed.input_values);
    const sequence = sized(port, [1, lead?.dims[1] ?? FREE_LENGTH]);
    if (name === "pixel_mask") return filled(sized(port, [1, ...(feed.pixel_values?.dims.slice(2) ?? [])]), () => 1);
    if (name.endsWith("attention_mask")) return filled(sequence, () => 1);
    if (name === "position_ids") return filled(sequence, (at) => at % (sequence.at(-1) ?? 1));
    if (["token_type_ids", "use_cache_branch", "num_logits_to_keep"].includes(name)) return filled(sequence, () => 0);

    this.use(`random values for ${name}`, MADE_UP_SAMPLES, true);
    const dims = port.shape?.length === 4 ? sized(port, [1, 3], FREE_SIDE) : sized(port, [1], FREE_LENGTH);
    if (!/float|double/.test(type)) return filled(dims, () => Math.round(this.random()));
    return filled(dims, () => Math.sqrt(-2 * Math.log(1 - this.random())) * Math.cos(2 * Math.PI * this.random()));
  }
}

/** The same request always gives the same samples. */
export async function makeSamples(request: SamplesRequest): Promise<Samples> {
  const json = (path: string) => readJson(request.files, path);
  const whole: Config = { ...(await json("config.json")), ...(await json("generation_config.json")) };
  const config = { ...whole.vision_config, ...whole.text_config, ...whole };
  const vocabulary = request.inputs.some(({ name }) => name === "input_ids") ? await json("tokenizer.json") : undefined;
  const tokenizer = vocabulary && new Tokenizer(vocabulary, (await json("tokenizer_config.json")) ?? {});
  const sampler = new Sampler(request, config, (await json("preprocessor_config.json")) ?? {}, tokenizer);

  const samples = [sampler.sample(0)];
  while (samples.length < Math.max(...sampler.sources.values())) samples.push(sampler.sample(samples.length));
  return { samples, description: [...sampler.sources.keys()].join(" and ") || "no input", isMadeUp: sampler.isMadeUp };
}
