/** A box of points as a grid of cells: one tab stop, walked with the arrow keys. */

import { element, moveByKey } from "./dom";
import { type Box, layOut, type Layout, type Row } from "./layout";

export interface Cell {
  description: string;
  background?: string;
  /** One that style.css has a mark for. */
  mark?: string;
  isFocused?: boolean;
  /** None for a cell that isn't running. */
  choose?: () => void;
}

const label = (kind: string, text = "") => element("span", { class: kind, "aria-hidden": "true" }, text);

function columnLabels({ columns, corner }: Layout): HTMLElement[] {
  const every = columns > 8 ? 4 : 1;
  const indices = Array.from({ length: columns }, (_, index) => (index % every ? "" : String(index)));
  return [label("row-label", corner), ...indices.map((index) => label("column-label", index))];
}

export class CellMap {
  private readonly heading = element("h2");
  private readonly box: HTMLElement;
  private cells: Cell[] = [];
  private drawn: HTMLElement[] = [];
  private rows: Row[] = [];
  private cursor = 0;
  private focused?: string;
  readonly section: HTMLElement;

  constructor(
    private readonly id: string,
    private readonly describe: (text: string) => void,
  ) {
    this.heading.id = `${id}-heading`;
    this.box = element("div", { id, class: "map", role: "listbox", tabindex: "0", "aria-labelledby": this.heading.id });
    this.section = element("section", {}, this.heading, this.box);
    this.box.addEventListener("focus", () => this.moveTo(this.cursor));
    this.box.addEventListener("keydown", (event) => {
      const at = this.rows.findLastIndex(({ start }) => start <= this.cursor);
      const stride = this.rows[event.key === "ArrowUp" ? at - 1 : at]?.length ?? 0;
      const next = moveByKey(event.key, this.cursor, stride, this.cells.length);
      if (next !== undefined) this.moveTo(next, true);
      else if (event.key === "Enter" || event.key === " ") this.cells[this.cursor]?.choose?.();
      else return;
      event.preventDefault();
    });
  }

  show(heading: string, cells: Cell[], shape: Box, width: number): void {
    const layout = layOut(shape, width);
    [this.cells, this.rows] = [cells, layout.rows];
    this.drawn = cells.map((cell, index) => this.draw(cell, index));
    this.heading.textContent = heading;
    this.box.style.setProperty("--cell", `${layout.cell}px`);
    this.box.style.gridTemplateColumns = `auto repeat(${layout.columns}, var(--cell)) auto`;
    this.box.replaceChildren(
      ...(shape.names ? columnLabels(layout) : []),
      ...layout.rows.flatMap((row) => this.drawRow(row, shape.warpSize)),
    );
    this.select(cells.findIndex((cell) => cell.isFocused));
  }

  /** Moves the focus without a redraw, which is slow for thousands of cells. */
  select(index: number): void {
    this.box.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", "false");
    this.drawn[index]?.setAttribute("aria-selected", "true");
    // The same stop, shown again, must not undo the user's arrow keys.
    const focused = `${this.heading.textContent} ${index}`;
    this.moveTo(focused === this.focused ? this.cursor : Math.max(0, index));
    this.focused = focused;
  }

  /** A warp begins under a rule, or within a row behind a bar. */
  private drawRow({ start, length, label: index, plane }: Row, warpSize?: number): HTMLElement[] {
    const cells = this.drawn.slice(start, start + length);
    const warps = warpSize
      ? cells.flatMap((_, at) => ((start + at) % warpSize ? [] : { at, number: (start + at) / warpSize }))
      : [];
    for (const { at } of warps) cells[at]?.classList.toggle("warp-start", at > 0);
    return [
      ...(start && warps[0]?.at === 0 ? [label("rule")] : []),
      ...(plane ? [label("plane", plane)] : []),
      label("row-label", index),
      ...cells,
      ...(warps.length ? [label("warp-label", `w${warps.map(({ number }) => number).join(",")}`)] : []),
    ];
  }

  private draw(cell: Cell, index: number): HTMLElement {
    const drawn = element("div", {
      id: `${this.id}-${index}`,
      role: "option",
      title: cell.description,
      "aria-label": cell.description,
      "aria-selected": "false",
      "aria-disabled": String(!cell.choose),
      ...(cell.mark ? { "data-state": cell.mark } : {}),
    });
    drawn.style.background = cell.background ?? "";
    drawn.addEventListener("mouseenter", () => this.describe(cell.description));
    drawn.addEventListener("click", () => {
      this.moveTo(index);
      cell.choose?.();
    });
    return drawn;
  }

  private moveTo(index: number, scroll = false): void {
    this.drawn[this.cursor]?.classList.remove("cursor");
    this.cursor = index;
    const drawn = this.drawn[index];
    drawn?.classList.add("cursor");
    if (scroll) drawn?.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.box.setAttribute("aria-activedescendant", drawn?.id ?? "");
    this.describe(this.cells[index]?.description ?? "");
  }
}
