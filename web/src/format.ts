const UNITS = ["B", "kB", "MB", "GB", "TB"];

const significant = (value: number, digits: number): string =>
  value.toLocaleString("en", { maximumSignificantDigits: digits });

export function formatBytes(bytes: number): string {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), UNITS.length - 1);
  return `${significant(rounded / 1000 ** power, 3)} ${UNITS[power] ?? ""}`;
}

export function formatTime(milliseconds: number): string {
  if (Math.round(milliseconds) >= 1000) return `${significant(milliseconds / 1000, 2)} s`;
  return `${significant(milliseconds, milliseconds >= 100 ? 3 : 2)} ms`;
}

export function formatShare(part: number, whole: number): string {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`;
}

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
