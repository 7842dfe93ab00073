// The texts to calibrate on: the user's, or those that the model writes itself. The same input gives the same texts.
import OPENINGS from "../../../python/onnxq/_measure/calibration/openings.json" with { type: "json" };
import { OnnxqError } from "../error.js";
import type { Assets } from "./assets.js";
import type { Generator } from "./generator.js";
import type { Session, Tensors } from "./session.js";

const TOKENS = 128;
// Without a cache, the work of writing grows with the square of the length.
const TOKENS_WITHOUT_CACHE = 32;
// Texts that are written at once. The weights are then read once for all, but each has a cache of its own.
const BATCH = 16;
// One text in so many is left wholly to the model. It shows the model's own language, and a chat model's markers.
const FREE_EVERY = 8;
// A token whose logit is so far below the best is as good as never drawn.
const NEGLIGIBLE = 20;

/** Consecutive pieces of the text, each after the tokens that the tokenizer puts ahead of any. */
export function cutText(text: string, assets: Assets, count: number): number[][] {
  if (!assets.hasTokenizer) {
    throw new OnnxqError("input", `${assets.model} has no tokenizer.json to read --data with`, "put one beside it");
  }
  const tokens = assets.tokenize(text);
  const lead = tokens.splice(
    0,
    assets.tokenize("a").findIndex((token) => !assets.specialTokens.includes(token)),
  );
  const width = Math.min(TOKENS, assets.mostTokens) - lead.length;
  const length = Math.min(count, Math.ceil(tokens.length / width));
  return Array.from({ length }, (_, index) => [...lead, ...tokens.slice(index * width, (index + 1) * width)]);
}

/** Numbers in [0, 1), by Park and Miller's minimal standard. */
function seededRandom(): () => number {
  let state = 123_456_789;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** The token at `share` of the softmax's running sum. Overwrites `logits`. */
export function draw(logits: Float32Array, share: number): number {
  let best = -Infinity;
  for (let token = 0; token < logits.length; token++) best = Math.max(best, logits[token]!);
  let sum = 0;
  for (let token = 0; token < logits.length; token++) {
    const gap = best - logits[token]!;
    logits[token] = gap > NEGLIGIBLE ? 0 : Math.exp(-gap);
    sum += logits[token]!;
  }
  let rest = share * sum;
  return Math.max(
    0,
    logits.findIndex((chance) => (rest -= chance) < 0),
  );
}

/** A text with an opening has no special token but those that the tokenizer puts ahead of any. */
export async function writeTexts(
  session: Session,
  generator: Generator,
  assets: Assets,
  count: number,
  onProgress: (texts: number) => void,
): Promise<number[][]> {
  const length = Math.min(generator.hasCache ? TOKENS : TOKENS_WITHOUT_CACHE, assets.mostTokens);
  const random = seededRandom();
  const texts: number[][] = [];
  let led = 0;
  while (texts.length < count) {
    const openings = Array.from(
      { length: Math.min(generator.takesBatches ? BATCH : 1, count - texts.length) },
      (_, row) => ((texts.length + row) % FREE_EVERY === 0 ? [] : assets.tokenize(OPENINGS[led++ % OPENINGS.length]!)),
    );
    const rows = openings.map(([first = assets.startToken]) => [first]);
    let outputs: Tensors | undefined;
    for (let position = 1; position < length; position++) {
      outputs = await session.run(generator.feed(rows, outputs), ["logits", ...generator.cacheOutputs]);
      const { data, dims } = outputs.logits!;
      openings.forEach((opening, row) => {
        const end = ((row + 1) * data.length) / rows.length;
        const logits = (data as Float32Array).subarray(end - dims.at(-1)!, end);
        for (const token of opening.length > 0 ? assets.specialTokens : []) logits[token] = -Infinity;
        rows[row]!.push(opening[position] ?? draw(logits, random()));
      });
      onProgress(texts.length + (rows.length * position) / length);
    }
    texts.push(...rows);
  }
  return texts;
}
