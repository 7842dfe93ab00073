// Running statistics of the rows that a weight multiplies. Their size does not depend on how many have been added.
import { Tensor } from "onnxruntime-node";

import type { Session } from "./session.js";

// A product with fewer rows spends its time on reading and writing the sums.
const BATCH = 2048;

/** The range and the energy of each channel. */
export class Channels {
  rows = 0;
  readonly low: Float32Array;
  readonly high: Float32Array;
  readonly #squares: Float64Array;

  constructor(readonly depth: number) {
    this.low = new Float32Array(depth).fill(Infinity);
    this.high = new Float32Array(depth).fill(-Infinity);
    this.#squares = new Float64Array(depth);
  }

  add(rows: Float32Array): void {
    const { depth, low, high } = this;
    const squares = this.#squares;
    for (let start = 0; start < rows.length; start += depth) {
      for (let channel = 0; channel < depth; channel++) {
        const value = rows[start + channel]!;
        if (value < low[channel]!) low[channel] = value;
        if (value > high[channel]!) high[channel] = value;
        squares[channel]! += value * value;
      }
    }
    this.rows += rows.length / depth;
  }

  /** Whether float32 can hold the sums. */
  get isFinite(): boolean {
    return this.#squares.every((sum) => Number.isFinite(Math.fround(sum)));
  }

  get energy(): Float32Array {
    return Float32Array.from(this.#squares, (sum) => sum / this.rows);
  }
}

/** The mean of the outer product of each row with itself. */
export class Hessian {
  #sums: Tensor;
  readonly #batch: Float32Array;
  #waiting = 0;
  #rows = 0;

  /** `gram` is the model that the core writes for this. */
  constructor(
    private readonly depth: number,
    private readonly gram: Session,
  ) {
    this.#sums = new Tensor(new Float32Array(depth * depth), [depth, depth]);
    this.#batch = new Float32Array(BATCH * depth);
  }

  static heldBytes(depth: number): number {
    return 4 * depth * (depth + BATCH);
  }

  async add(rows: Float32Array): Promise<void> {
    this.#rows += rows.length / this.depth;
    for (let rest = rows; rest.length > 0;) {
      const taken = rest.subarray(0, this.#batch.length - this.#waiting);
      this.#batch.set(taken, this.#waiting);
      this.#waiting += taken.length;
      rest = rest.subarray(taken.length);
      if (this.#waiting === this.#batch.length) await this.#multiply();
    }
  }

  /** Row by row. */
  async lowerTriangle(): Promise<Float32Array> {
    await this.#multiply();
    const sums = this.#sums.data as Float32Array;
    const triangle = new Float32Array((this.depth * (this.depth + 1)) / 2);
    for (let row = 0, place = 0; row < this.depth; row++) {
      for (let column = 0; column <= row; column++) triangle[place++] = sums[row * this.depth + column]! / this.#rows;
    }
    return triangle;
  }

  async #multiply(): Promise<void> {
    if (this.#waiting === 0) return;
    const rows = new Tensor(this.#batch.subarray(0, this.#waiting), [this.#waiting / this.depth, this.depth]);
    this.#sums = (await this.gram.run({ rows, sums: this.#sums })).total!;
    this.#waiting = 0;
  }
}
