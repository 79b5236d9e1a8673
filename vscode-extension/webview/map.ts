/** A box of points as a grid of cells: one tab stop, walked with the arrow keys. */

import type { Grid, Vector } from "../src/protocol";
import { element, moveByKey } from "./dom";

export interface Cell {
  description: string;
  background?: string;
  isFocused?: boolean;
  /** None for a cell that isn't running. */
  choose?: () => void;
}

const WRAP = 32;
// What a panel of the usual height holds.
const ROOMY_ROWS = 9;

/** The axes of a launch, the fastest first. That one runs across the map. */
function axes({ lastFastest, dimensions }: Grid): number[] {
  return [0, 1, 2].map((axis) => (lastFastest && axis < dimensions ? dimensions - 1 - axis : axis));
}

export function pointsOf(shape: Vector, grid: Grid): Vector[] {
  const order = axes(grid);
  return Array.from({ length: shape[0] * shape[1] * shape[2] }, (_, index) => {
    const point: Vector = [0, 0, 0];
    for (const axis of order) {
      const size = shape[axis] ?? 1;
      point[axis] = index % size;
      index = Math.floor(index / size);
    }
    return point;
  });
}

export function columnsOf(shape: Vector, grid: Grid): number {
  const [across = 1, ...others] = axes(grid).map((axis) => shape[axis] ?? 1);
  return across <= 2 * WRAP && others.some((size) => size > 1) ? across : Math.min(across, WRAP);
}

export class CellMap {
  private readonly heading = element("h2");
  private readonly box: HTMLElement;
  private cells: Cell[] = [];
  private columns = 1;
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
      const next = moveByKey(event.key, this.cursor, this.columns, this.cells.length);
      if (next !== undefined) this.moveTo(next, true);
      else if (event.key === "Enter" || event.key === " ") this.cells[this.cursor]?.choose?.();
      else return;
      event.preventDefault();
    });
  }

  show(heading: string, cells: Cell[], columns: number): void {
    [this.cells, this.columns] = [cells, columns];
    this.heading.textContent = heading;
    this.box.classList.toggle("dense", cells.length / columns > ROOMY_ROWS || columns > WRAP);
    this.box.style.gridTemplateColumns = `repeat(${columns}, var(--cell))`;
    this.box.replaceChildren(...cells.map((cell, index) => this.draw(cell, index)));
    // A redraw of the same stop must not undo the user's arrow keys.
    const index = cells.findIndex((cell) => cell.isFocused);
    const focused = `${heading} ${index}`;
    this.moveTo(focused === this.focused ? this.cursor : Math.max(0, index));
    this.focused = focused;
  }

  private draw(cell: Cell, index: number): HTMLElement {
    const drawn = element("div", {
      id: `${this.id}-${index}`,
      role: "option",
      title: cell.description,
      "aria-label": cell.description,
      "aria-selected": String(cell.isFocused ?? false),
      "aria-disabled": String(!cell.choose),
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
    this.box.children[this.cursor]?.classList.remove("cursor");
    this.cursor = index;
    const drawn = this.box.children[index];
    drawn?.classList.add("cursor");
    if (scroll) drawn?.scrollIntoView({ block: "nearest", inline: "nearest" });
    this.box.setAttribute("aria-activedescendant", drawn?.id ?? "");
    this.describe(this.cells[index]?.description ?? "");
  }
}
