// Turns the API's options into the core's, which checks their names and values.
import { OnnxqError } from "./error.js";
import type { Run } from "./requests.js";
import type { Bytes } from "./types.js";

export function isBytes(value: unknown): value is Bytes {
  return value instanceof Blob || value instanceof ArrayBuffer || ArrayBuffer.isView(value);
}

function valueOf(name: string, value: unknown): Run["options"][string] {
  if (typeof value === "boolean" || typeof value === "string") return value;
  if (typeof value === "number") return String(value);
  if (Array.isArray(value) && value.every((word) => typeof word === "string")) return value;
  throw new OnnxqError("usage", `the option ${name} must be a boolean, a number, text or a list of texts`);
}

export function coreOptions(options: object): Run["options"] {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  // Of the patterns that match a weight, the last wins.
  given.sort(([one], [other]) => Number(one === "set") - Number(other === "set"));
  const spelled = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(given.map(([name, value]) => [spelled(name), valueOf(name, value)]));
}
