/** Wording that the extension and its pages share. */

import type { Location } from "./protocol";

export function countOf(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function placeOf({ file, line }: Location): string {
  return file ? `${file.split(/[\\/]/).pop() ?? ""}:${line}` : "no source";
}
