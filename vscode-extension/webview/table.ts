/** A table of any length, of which only the rows in sight are elements. */

import { element } from "./dom";

export interface Heading {
  name: string;
  sort?: "ascending" | "descending";
  choose?: () => void;
}

export interface Contents {
  headings: Heading[];
  count: number;
  /** None for a row that has yet to come. */
  cellsOf(index: number): string[] | undefined;
}

// As in style.css.
const ROW = 22;
// A browser's elements can't be much taller, so beyond it the scroll bar is to scale.
const TALLEST = 1 << 22;
const WIDEST = 48;

export class Table {
  private readonly head = element("tr");
  private readonly body = element("tbody");
  private readonly grid = element(
    "table",
    { role: "grid", tabindex: "0", "aria-label": "The rows. Enter breaks at the selected one." },
    element("thead", {}, this.head),
    this.body,
  );
  private readonly sizer = element("div", {}, this.grid);
  readonly scroller = element("div", { id: "rows" }, this.sizer);
  private contents: Contents = { headings: [], count: 0, cellsOf: () => undefined };
  private widths: number[] = [];
  // Where we have put the scroll bar, which is too coarse to be read back.
  private placed?: number;
  // With the fraction that a touchpad has moved it.
  private position = 0;
  selected?: number;

  constructor(
    private readonly changed: () => void,
    choose: () => void,
  ) {
    const { scroller, grid } = this;
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollTop === this.placed) return;
      this.position = Math.round((scroller.scrollTop / (this.range || 1)) * this.last);
      this.draw();
    });
    const onWheel = (event: WheelEvent) => {
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) return;
      event.preventDefault();
      this.scrollTo(this.position + event.deltaY / ROW);
    };
    scroller.addEventListener("wheel", onWheel, { passive: false });
    this.body.addEventListener("mousedown", ({ target }) => {
      const row = (target as Element).closest("tr");
      if (row) this.select(this.first + row.sectionRowIndex);
    });
    this.body.addEventListener("dblclick", choose);
    grid.addEventListener("keydown", (event) => {
      if (event.target !== grid) return;
      const { count } = this.contents;
      const moves = { ArrowUp: -1, ArrowDown: 1, PageUp: -this.room, PageDown: this.room, Home: -count, End: count };
      const move = (moves as Record<string, number | undefined>)[event.key];
      if (move) this.select(Math.min(Math.max((this.selected ?? this.first - 1) + move, 0), count - 1));
      else if (event.key === "Enter") choose();
      else return;
      event.preventDefault();
    });
    new ResizeObserver(() => this.scrollTo(this.position)).observe(scroller);
  }

  get first(): number {
    return Math.floor(this.position);
  }

  /** How many rows are in sight. */
  get room(): number {
    return Math.max(Math.floor(this.scroller.clientHeight / ROW) - 1, 1);
  }

  private get last(): number {
    return Math.max(this.contents.count - this.room, 0);
  }

  private get range(): number {
    return this.scroller.scrollHeight - this.scroller.clientHeight;
  }

  /** For other rows than before. */
  reset(): void {
    [this.position, this.selected] = [0, undefined];
  }

  show(contents: Contents): void {
    const names = ({ headings }: Contents) => JSON.stringify(headings.map(({ name }) => name));
    if (names(contents) !== names(this.contents)) {
      this.widths = [];
      this.head.replaceChildren(
        ...contents.headings.map(({ name, choose }, at) => {
          const label = element(choose ? "button" : "span", { title: name }, name);
          label.addEventListener("click", () => this.contents.headings[at]?.choose?.());
          return element("th", {}, label);
        }),
      );
    }
    this.contents = contents;
    contents.headings.forEach(({ sort }, at) => this.head.cells[at]?.setAttribute("aria-sort", sort ?? "none"));
    this.grid.setAttribute("aria-rowcount", String(contents.count + 1));
    this.scrollTo(this.position);
  }

  private select(index: number): void {
    if (index < 0) return;
    this.selected = index;
    this.scrollTo(Math.min(Math.max(this.first, index - this.room + 1), index));
  }

  private scrollTo(position: number): void {
    this.sizer.style.height = `calc(100% + ${Math.min(this.last * ROW, TALLEST)}px)`;
    this.position = Math.min(Math.max(position, 0), this.last);
    this.scroller.scrollTop = (this.first / (this.last || 1)) * this.range;
    this.placed = this.scroller.scrollTop;
    this.draw();
  }

  /** The elements stay, so that a double click and a selection of text outlast a redraw. */
  private draw(): void {
    const { headings, count } = this.contents;
    const length = Math.min(this.room, count - this.first);
    while (this.body.rows.length > length) this.body.deleteRow(-1);
    for (let at = 0; at < length; at++) {
      const [row, index] = [this.body.rows[at] ?? this.body.insertRow(), this.first + at];
      const texts = this.contents.cellsOf(index) ?? [];
      while (row.cells.length > headings.length) row.deleteCell(-1);
      headings.forEach((_, column) => {
        const [cell, text] = [row.cells[column] ?? row.insertCell(), texts[column] ?? ""];
        if (cell.textContent !== text) cell.textContent = text;
        cell.title = text.length > WIDEST ? text : "";
        // A column never shrinks, or it would jump about as the rows pass.
        this.widths[column] = Math.max(this.widths[column] ?? 0, Math.min(text.length, WIDEST));
      });
      row.id = `row-${index}`;
      row.setAttribute("aria-rowindex", String(index + 2));
      row.setAttribute("aria-selected", String(index === this.selected));
    }
    this.widths.forEach((width, column) => this.head.cells[column]?.style.setProperty("min-width", `${width}ch`));
    this.grid.setAttribute("aria-activedescendant", this.selected === undefined ? "" : `row-${this.selected}`);
    this.changed();
  }
}
