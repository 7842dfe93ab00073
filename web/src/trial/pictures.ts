// Pictures as models take them. Every variant gets the same pixels, so resizing need not match the model's own.
import { filled, seededRandom, type Values } from "./tensors";

export interface PictureSettings {
  image_mean?: number[];
  image_std?: number[];
  do_normalize?: boolean;
}

/** Overlapping discs of many sizes, which have the edges and the spectrum of a photograph. */
function paint(context: OffscreenCanvasRenderingContext2D, seed: number): void {
  const { width, height } = context.canvas;
  const random = seededRandom(seed);
  for (let radius = 2; radius > 0.005; radius *= 0.97) {
    context.fillStyle = `hsl(${360 * random()} ${50 * random()}% ${15 + 70 * random()}%)`;
    context.beginPath();
    context.arc(width * random(), height * random(), width * radius, 0, 2 * Math.PI);
    context.fill();
  }
}

/** `picture` is the visitor's, or the seed of a synthetic one. The result is [1, channels, height, width]. */
export function pixelValues(picture: ImageBitmap | number, dims: number[], settings: PictureSettings): Values {
  const [, , height = 1, width = 1] = dims;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  if (!context) throw new Error("this browser cannot draw pictures in a worker");
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  if (typeof picture === "number") paint(context, picture);
  else context.drawImage(picture, 0, 0, width, height);

  const { data } = context.getImageData(0, 0, width, height);
  const area = width * height;
  return filled(dims, (index) => {
    const channel = Math.floor(index / area);
    const value = (data[4 * (index % area) + channel] ?? 0) / 255;
    if (settings.do_normalize === false) return value;
    return (value - (settings.image_mean?.[channel] ?? 0.5)) / (settings.image_std?.[channel] ?? 0.5);
  });
}
