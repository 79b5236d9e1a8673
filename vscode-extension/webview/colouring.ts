/** Gives lanes their colours, by source line or by value, and says in a legend what those mean. */

import type { Reading } from "../src/protocol";
import { countOf } from "../src/words";
import { fraction, KINDS, legendEntry, parseSpecial, ramp, rampLegend, specialOf, SPECIALS } from "./colours";

export interface Colouring {
  of: (label: string) => string;
  legend: HTMLElement[];
}

export const UNREAD = "var(--unread)";
export const OTHER = "var(--other)";

function entry(colour: string, name: string, count: number, noun = "lane"): HTMLElement {
  return legendEntry(colour, count ? `${name} · ${countOf(count, noun)}` : name);
}

/** A char is shown as `97 'a'`, and a pointer may have a symbol or a string after it. */
function numberIn(text: string): number {
  return Number(text.replace(/ (['"<].*)$/, ""));
}

function inOrder(first: string, second: string): number {
  return numberIn(first) - numberIn(second) || first.localeCompare(second, "en", { numeric: true });
}

/** A colour for each label, in an order that doesn't change with the focus. `others` get one, but aren't counted. */
export function byKind(labels: string[], others: string[] = [], noun?: string): Colouring {
  const all = [...new Set([...labels, ...others])];
  const kinds = all.slice(0, KINDS).sort(inOrder);
  const of = (label: string) => (kinds.includes(label) ? `var(--kind-${kinds.indexOf(label)})` : OTHER);
  const counted = (colour: string, name: string) =>
    entry(colour, name, labels.filter((label) => of(label) === colour).length, noun);
  return {
    of,
    legend: [
      ...kinds.map((kind) => counted(of(kind), kind)),
      ...(all.length > KINDS ? [counted(OTHER, "others")] : []),
    ],
  };
}

function byAmount(values: string[]): Colouring {
  const numbers = values.map(numberIn);
  if (new Set(numbers).size <= KINDS || !numbers.every(Number.isFinite)) return byKind(values);
  const [min, max] = [Math.min(...numbers), Math.max(...numbers)];
  // The ends are spelled as the lanes have them, so a pointer stays hexadecimal.
  const spelled = (number: number) => values[numbers.indexOf(number)] ?? "";
  return { of: (value) => ramp(fraction(numberIn(value), min, max)), legend: [rampLegend(min, max, spelled)] };
}

export function byValue(values: string[]): Colouring {
  const special = (value: string) => specialOf(parseSpecial(value) ?? 0);
  const finite = byAmount(values.filter((value) => !special(value)));
  const [below = [], ...above] = SPECIALS.map((kind) => {
    const count = values.filter((value) => special(value) === kind).length;
    return count ? [entry(`var(${kind.colour})`, kind.name, count)] : [];
  });
  return {
    of: (value) => {
      const kind = special(value);
      return kind ? `var(${kind.colour})` : finite.of(value);
    },
    legend: [...below, ...finite.legend, ...above.flat()],
  };
}

export function unreadLegend(readings: Reading[]): HTMLElement[] {
  const errors = readings.flatMap(({ error }) => error?.replace(/\.$/, "") ?? []);
  return [...new Set(errors)]
    .slice(0, KINDS)
    .map((error) => entry(UNREAD, error, errors.filter((other) => other === error).length));
}
