// Sound as speech models take it.
import { seededRandom, type Values } from "./tensors";

export const SAMPLE_RATE = 16_000;
export const LONGEST_SECONDS = 30;

const WINDOW = 400;
const HOP = 160;
const BINS = WINDOW / 2 + 1;
const FRAMES = (LONGEST_SECONDS * SAMPLE_RATE) / HOP;

/** Three seconds of a voice-like buzz in syllables. */
export function syntheticSound(): Float32Array {
  const random = seededRandom(1);
  let phase = 0;
  return Float32Array.from({ length: 3 * SAMPLE_RATE }, (_, index) => {
    const time = index / SAMPLE_RATE;
    const [pitch, formant] = [130 + 30 * Math.sin(3 * time), 900 + 600 * Math.sin(7 * time)];
    phase += (2 * Math.PI * pitch) / SAMPLE_RATE;
    let wave = 0;
    for (let harmonic = 1; harmonic < 25; harmonic++) {
      wave += (Math.sin(harmonic * phase) / harmonic) * (0.3 + 1 / (1 + ((harmonic * pitch - formant) / 150) ** 2));
    }
    return 0.3 * wave * Math.max(Math.sin(20 * time) + 0.4, 0) + 0.004 * (random() - 0.5);
  });
}

/** With a mean of zero and a variance of one, as wav2vec 2.0 and its kin expect. */
export function normalized(sound: Float32Array): Float32Array {
  const mean = sound.reduce((total, value) => total + value, 0) / sound.length;
  const variance = sound.reduce((total, value) => total + (value - mean) ** 2, 0) / sound.length;
  return sound.map((value) => (value - mean) / Math.sqrt(variance + 1e-7));
}

function dot(left: Float32Array, right: Float32Array): number {
  let total = 0;
  for (let index = 0; index < left.length; index++) total += (left[index] ?? 0) * (right[index] ?? 0);
  return total;
}

/** Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above. */
function melFilters(bands: number): Float32Array[] {
  const step = Math.log(6.4) / 27;
  const highest = 15 + Math.log(SAMPLE_RATE / 2 / 1000) / step;
  const edge = (index: number): number => {
    const mel = (highest * index) / (bands + 1);
    return mel < 15 ? (200 * mel) / 3 : 1000 * Math.exp(step * (mel - 15));
  };
  return Array.from({ length: bands }, (_, band) => {
    const [low, middle, high] = [edge(band), edge(band + 1), edge(band + 2)];
    return Float32Array.from({ length: BINS }, (_, bin) => {
      const hertz = (bin * SAMPLE_RATE) / WINDOW;
      return (
        (Math.max(Math.min((hertz - low) / (middle - low), (high - hertz) / (high - middle)), 0) * 2) / (high - low)
      );
    });
  });
}

/** Whisper's log-mel spectrogram, [1, bands, 3000]. */
export function whisperFeatures(sound: Float32Array, bands: number): Values {
  const turn = (2 * Math.PI) / WINDOW;
  const windowed = (wave: (angle: number) => number, bin: number): Float32Array =>
    Float32Array.from({ length: WINDOW }, (_, at) => wave(turn * bin * at) * (0.5 - 0.5 * Math.cos(turn * at)));
  const basis = Array.from({ length: BINS }, (_, bin) => [windowed(Math.cos, bin), windowed(Math.sin, bin)] as const);
  const filters = melFilters(bands);

  const logs = new Float32Array(bands * FRAMES).fill(-10);
  for (let frame = 0; frame < FRAMES && frame * HOP - WINDOW / 2 < sound.length; frame++) {
    const piece = Float32Array.from({ length: WINDOW }, (_, at) => sound[Math.abs(frame * HOP - WINDOW / 2 + at)] ?? 0);
    const power = Float32Array.from(basis, ([real, imaginary]) => dot(piece, real) ** 2 + dot(piece, imaginary) ** 2);
    filters.forEach((filter, band) => (logs[band * FRAMES + frame] = Math.log10(Math.max(dot(filter, power), 1e-10))));
  }
  const floor = logs.reduce((most, value) => Math.max(most, value)) - 8;
  return { dims: [1, bands, FRAMES], data: logs.map((value) => (Math.max(value, floor) + 4) / 4) };
}
