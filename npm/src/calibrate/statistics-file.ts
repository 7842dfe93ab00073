// Writes a calibration file, one tensor at a time. docs/calibration.md describes the format.
import { appendFileSync, createReadStream, rmSync, writeFileSync } from "node:fs";
import { appendFile } from "node:fs/promises";

export class StatisticsFile {
  /** By fingerprint. */
  readonly models: Record<string, object> = {};
  readonly #tensors: Record<string, object> = {};
  readonly #data: string;
  #size = 0;

  constructor(private readonly path: string) {
    this.#data = `${path}.data`;
    writeFileSync(this.#data, "");
  }

  add(name: string, values: Float32Array, shape = [values.length]): void {
    appendFileSync(this.#data, new Uint8Array(values.buffer, values.byteOffset, values.byteLength));
    this.#tensors[name] = { dtype: "F32", shape, data_offsets: [this.#size, (this.#size += values.byteLength)] };
  }

  async finish(): Promise<void> {
    const metadata = { format: "onnxq.calibration", version: "1", models: JSON.stringify(this.models) };
    const header = Buffer.from(JSON.stringify({ __metadata__: metadata, ...this.#tensors }));
    const start = Buffer.alloc(8 + Math.ceil(header.length / 8) * 8, " ");
    start.writeBigUInt64LE(BigInt(start.length - 8));
    header.copy(start, 8);
    writeFileSync(this.path, start);
    for await (const piece of createReadStream(this.#data, { highWaterMark: 2 ** 22 })) {
      await appendFile(this.path, piece as Buffer);
    }
    rmSync(this.#data);
  }
}
