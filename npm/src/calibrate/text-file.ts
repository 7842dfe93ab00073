import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { extname } from "node:path";
import { buffer } from "node:stream/consumers";

import { OnnxqError } from "../error.js";

// Far more than the tokens of a sample take.
const BYTES_A_SAMPLE = 4096;

/** The start of a text file, enough for so many samples, without empty lines and whatever its line endings. */
export async function readText(path: string, samples: number): Promise<string> {
  if (!(await stat(path)).isFile() || ![".txt", ".md"].includes(extname(path).toLowerCase())) {
    throw new OnnxqError(
      "input",
      `${path}: the npm package calibrates only on plain text, in a .txt or .md file`,
      "onnxq's Python package reads other forms of data",
    );
  }
  const bytes = await buffer(createReadStream(path, { end: samples * BYTES_A_SAMPLE }));
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: true });
  } catch {
    throw new OnnxqError("input", `${path} is not text in UTF-8`, "save it in that encoding");
  }
  const lines = text.split(/[\r\n]/).filter((line) => line.trim() !== "");
  if (lines.length === 0) throw new OnnxqError("input", `${path} holds no text`, "give some, or leave --data out");
  return lines.join("\n");
}
