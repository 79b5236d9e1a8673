/** A chart with its legend, and a marker that the pointer and the arrow keys move. */

import type { Chart, Series } from "./chart";
import { legendEntry, parseSpecial, rampLegend, SPECIALS } from "./colours";
import { element, moveByKey } from "./dom";

export interface Picture {
  series: Series;
  isPlot: boolean;
  draw(canvas: HTMLCanvasElement, room: number): Chart;
  /** The name of an element. */
  name(index: number): string;
  choose?(index: number): void;
}

/** JSON has NaN and the infinities as text, and null where there is no value. */
export function seriesOf(sent: { values: (number | string | null)[]; min: number | null; max: number | null }): Series {
  const values = sent.values.map((value) => (typeof value === "string" ? parseSpecial(value) : (value ?? undefined)));
  return { values, min: sent.min ?? 0, max: sent.max ?? 0 };
}

/** A float's own digits, without those that widening it to a double adds. */
function spelled(value: number): string {
  if (Number.isFinite(value) && Math.abs(value) > Number.MAX_SAFE_INTEGER) return `≈ ${value}`;
  if (Math.fround(value) !== value || Number.isInteger(value)) return `= ${value}`;
  const candidates = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return `= ${candidates.find((candidate) => Math.fround(candidate) === value) ?? value}`;
}

export class Figure {
  private readonly legend = element("ul", { id: "legend", class: "legend", "aria-label": "Legend" });
  private readonly detail = element("p", { id: "detail", "aria-live": "polite" });
  private readonly marker = element("div", { class: "marker" });
  private readonly canvas: HTMLCanvasElement;
  private readonly frame: HTMLElement;
  private picture?: Picture;
  private chart?: Chart;
  private cursor = 0;
  readonly section: HTMLElement;

  constructor(label: string) {
    const canvas = (this.canvas = element("canvas", { tabindex: "0", role: "application", "aria-label": label }));
    this.frame = element("figure", {}, canvas, this.marker);
    const readout = element("div", { class: "readout" }, this.legend, this.detail);
    this.section = element("section", { hidden: "" }, readout, this.frame);
    canvas.addEventListener("mousemove", (event) => this.point(this.chart?.indexAt(event.offsetX, event.offsetY) ?? 0));
    canvas.addEventListener("click", () => this.picture?.choose?.(this.cursor));
    canvas.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.picture?.choose?.(this.cursor);
      const next = moveByKey(event.key, this.cursor, this.chart?.stride ?? 1, this.picture?.series.values.length ?? 0);
      if (next === undefined) return;
      event.preventDefault();
      this.point(next);
      this.marker.scrollIntoView({ block: "nearest" });
    });
    const redraw = () => this.show(this.picture);
    window.addEventListener("resize", redraw);
    // A canvas keeps the colours of the theme that it was drawn in.
    new MutationObserver(redraw).observe(document.documentElement, { attributeFilter: ["style"] });
  }

  show(picture?: Picture): void {
    this.picture = picture;
    this.section.hidden = !picture?.series.values.length;
    if (!picture || !this.frame.clientWidth) return;
    const { values, min, max } = picture.series;
    this.chart = picture.draw(this.canvas, this.frame.clientWidth);
    this.legend.replaceChildren(
      ...(!picture.isPlot && values.some(Number.isFinite) ? [rampLegend(min, max)] : []),
      ...SPECIALS.filter(({ value }) => values.includes(value)).map(({ name, colour }) =>
        legendEntry(`var(${colour})`, name),
      ),
    );
    this.point(Math.min(this.cursor, values.length - 1));
  }

  private point(index: number): void {
    if (!this.picture || !this.chart || index < 0 || index >= this.picture.series.values.length) return;
    this.cursor = index;
    const value = this.picture.series.values[index];
    this.detail.textContent = `${this.picture.name(index)} ${value === undefined ? "has no row" : spelled(value)}`;
    const [left, top, width, height] = this.chart.boxOf(index).map((length) => `${length}px`);
    Object.assign(this.marker.style, { left, top, width, height });
  }
}
