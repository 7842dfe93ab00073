// Which file to load on which device, and the code that does so.
import { verdictOf } from "./metrics";
import type { Attempt } from "./trial";

/** A variant may take this many times as long as the float model, for the sake of its smaller download. */
export const TOLERATED_SLOWDOWN = 1.5;

export const timeOf = ({ outcome }: Attempt): number =>
  outcome.state === "measured" ? outcome.milliseconds : Infinity;

/** Whether it is known to compute what the float model does, which no variant is if that ran nowhere. */
function isGood({ file, outcome }: Attempt): boolean {
  if (outcome.state !== "measured") return false;
  return outcome.metrics ? verdictOf(outcome.metrics) === "good" : file.dtype === "fp32";
}

/** The smallest good file that is not much slower than the float model at its best, on its faster device. */
export function recommend(attempts: Attempt[]): Attempt | undefined {
  const good = attempts.filter(isGood);
  const limit = TOLERATED_SLOWDOWN * Math.min(...good.filter(({ file }) => file.dtype === "fp32").map(timeOf));
  return good
    .filter((attempt) => timeOf(attempt) <= limit)
    .sort((a, b) => a.file.bytes - b.file.bytes || timeOf(a) - timeOf(b))[0];
}

/** The attempt chosen for each part, by the part's name. */
export type Picks = [part: string, attempt: Attempt][];

const literal = (text: string): string => JSON.stringify(text);

function setting(picks: Picks, valueOf: (attempt: Attempt) => string): string {
  const values = new Set(picks.map(([, attempt]) => literal(valueOf(attempt))));
  if (values.size === 1) return [...values].join("");
  const key = (part: string): string => (/^[a-z_]\w*$/i.test(part) ? part : literal(part));
  return `{ ${picks.map(([part, attempt]) => `${key(part)}: ${literal(valueOf(attempt))}`).join(", ")} }`;
}

/** The options of `pipeline` and `from_pretrained`. */
export const transformersOptions = (picks: Picks): string =>
  `{ dtype: ${setting(picks, ({ file }) => file.dtype)}, device: ${setting(picks, ({ device }) => device)} }`;

export function runtimeCalls(picks: Picks): string {
  const call = ({ file: { path, dataFiles }, device }: Attempt): string => {
    const folder = path.lastIndexOf("/") + 1;
    const data = dataFiles.map((file) => `{ path: ${literal(file.slice(folder))}, data: ${literal(file)} }`);
    const external = data.length > 0 ? `, externalData: [${data.join(", ")}]` : "";
    return `await ort.InferenceSession.create(${literal(path)}, { executionProviders: [${literal(device)}]${external} });`;
  };
  return picks.map(([, attempt]) => call(attempt)).join("\n");
}
