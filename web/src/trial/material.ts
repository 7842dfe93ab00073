// What the visitor may give a trial to read.
import { OnnxqError } from "onnxq";

import { LONGEST_SECONDS, SAMPLE_RATE } from "./sound";

export interface Material {
  texts: string[];
  /** Where there are none, synthetic ones stand in. */
  pictures: ImageBitmap[];
  sounds: Float32Array[];
}

export const MOST_SAMPLES = 16;

export const DEFAULT_TEXTS = [
  "The night train from Vienna was two hours late, so Maria bought a coffee and called her brother in Berlin.",
  "Bees find their way home by the angle of the sun, and tell the hive where the flowers are with a kind of dance.",
  "If the test still fails after you clear the cache, send me the log file and I will have a look on Monday.",
];

async function decoded<Item>(files: File[], kind: string, decode: (file: File) => Promise<Item>): Promise<Item[]> {
  const refuse = (file: File) => () => {
    throw new OnnxqError("io", `${file.name} is not ${kind} that this browser can read`, "Choose another file.");
  };
  return Promise.all(files.slice(0, MOST_SAMPLES).map((file) => decode(file).catch(refuse(file))));
}

async function decodeSound(file: File): Promise<Float32Array> {
  const sound = await new OfflineAudioContext(1, 1, SAMPLE_RATE).decodeAudioData(await file.arrayBuffer());
  const mixer = new OfflineAudioContext(1, Math.min(sound.length, LONGEST_SECONDS * SAMPLE_RATE), SAMPLE_RATE);
  const player = new AudioBufferSourceNode(mixer, { buffer: sound });
  player.connect(mixer.destination);
  player.start();
  return (await mixer.startRendering()).getChannelData(0);
}

/** `text` has a sample on each line. Workers cannot decode sound, so this runs on the page. */
export async function readMaterial(text: string, pictures: File[], sounds: File[]): Promise<Material> {
  const texts = text.split("\n").filter((line) => line.trim() !== "");
  return {
    texts: texts.length > 0 ? texts.slice(0, MOST_SAMPLES) : DEFAULT_TEXTS,
    pictures: await decoded(pictures, "a picture", (file) => createImageBitmap(file)),
    sounds: await decoded(sounds, "a sound", decodeSound),
  };
}
