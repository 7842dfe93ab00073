// Tensors as plain data, which passes between threads and suits a model of any precision.

export interface Values {
  dims: number[];
  data: Float32Array;
}

export type Tensors = Record<string, Values>;

export function filled(dims: number[], valueAt: (index: number) => number): Values {
  const length = dims.reduce((count, size) => count * size, 1);
  return { dims, data: new Float32Array(length).map((_, index) => valueAt(index)) };
}

/** A batch of one sequence. */
export const row = (values: ArrayLike<number>): Values => ({
  dims: [1, values.length],
  data: Float32Array.from(values),
});

/** Numbers from 0 up to 1 that are the same in every trial. */
export function seededRandom(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

export function indexOfLargest(values: Float32Array): number {
  let [best, largest] = [0, -Infinity];
  values.forEach((value, index) => {
    if (value > largest) [best, largest] = [index, value];
  });
  return best;
}

export const isCacheInput = (name: string): boolean => name.startsWith("past_key_values.");
export const isCacheOutput = (name: string): boolean => name.startsWith("present.");
