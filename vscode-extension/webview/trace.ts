/** Draws the trace view: its controls, the plot and the table. It holds only the rows near those in sight. */

import type { Trace, TraceMessage, TraceQuery, TraceState, TraceWish } from "../src/protocol";
import { countOf } from "../src/words";
import { element, onEnter } from "./dom";
import { Figure } from "./figure";
import { pictureOf } from "./gridPlot";
import { type Heading, Table } from "./table";

// Rows are asked for in whole pages, with one to spare on each side.
const PAGE = 100;
const NO_TRACE = "There is no trace. Right-click a line number, choose Trace Values…, and start debugging.";
const ENDED = "The session has ended, and its trace with it.";

const vscode = acquireVsCodeApi();
const send = (message: TraceMessage) => vscode.postMessage(message);
const option = (text: string, value = text) => element("option", { value }, text);

const which = element("select", { id: "trace" });
const condition = element("input", {
  id: "expression",
  placeholder: "@global(0..7,*) && isnan(x)",
  spellcheck: "false",
});
const column = element("select", { id: "column" });
const fold = element("select", { id: "fold", "aria-label": "A cell with many rows shows their", hidden: "" });
fold.append(...["mean", "min", "max"].map((name) => option(name)));
const stop = element("button", { class: "action" }, "Break at Row");
const save = element("button", { class: "action" }, "Save…");
const loading = element("div", { id: "loading", role: "progressbar", "aria-label": "Reading the rows", hidden: "" });
const notice = element("p", { id: "notice", role: "status" });
const status = element("p", { id: "status" });
const figure = new Figure("The column over the grid. The arrow keys read it, and Enter shows a cell's rows.");
const table = new Table(ask, breakAtRow);
const whichLabel = element("label", { hidden: "" }, "Trace", which);
const header = element(
  "header",
  {},
  whichLabel,
  element("label", { class: "wide" }, "Filter", condition),
  element("label", {}, "Plot", column, fold),
  element("div", { class: "actions" }, stop, save),
);
document.body.classList.add("trace");
document.body.append(loading, header, notice, figure.section, table.scroller, status);

let traces: Trace[] = [];
let query: TraceQuery = { condition: "", descending: false };
let shown: Required<Pick<TraceState, "wish" | "page">> | undefined;
let asked = "";

const current = () => traces.find(({ id }) => id === query.trace);
const isSame = (first: unknown, second: unknown) => JSON.stringify(first) === JSON.stringify(second);
const rowAt = (index = -1) => shown?.page.rows[index - shown.wish.start];

function ask(): void {
  const isCurrent = current() !== undefined && isSame(shown?.wish.query, query);
  stop.disabled = !isCurrent || !rowAt(table.selected);
  save.disabled = !isCurrent;
  if (!current()) return;
  const start = Math.max(Math.floor(table.first / PAGE) - 1, 0) * PAGE;
  const count = Math.min(Math.ceil(table.room / PAGE) + 3, 10) * PAGE;
  const plot = column.value ? { column: column.value, fold: fold.value } : undefined;
  const wish: TraceWish = { query, start, count, plot };
  if (asked === (asked = JSON.stringify(wish))) return;
  loading.hidden = false;
  send({ kind: "wish", wish });
}

function change(changes: Partial<TraceQuery>): void {
  query = { ...query, ...changes };
  condition.value = query.condition;
  ask();
}

function breakAtRow(): void {
  const row = rowAt(table.selected);
  if (row && !stop.disabled) send({ kind: "break", row: row.id });
}

function sortable(name: string, sort?: string): Heading {
  const isSorted = shown?.wish.query.sort === sort;
  return {
    name,
    sort: !isSorted ? undefined : shown?.wish.query.descending ? "descending" : "ascending",
    choose: () => change({ sort, descending: query.sort === sort && !query.descending }),
  };
}

function showRows({ columns, keys }: Trace, count: number): void {
  table.show({
    count,
    headings: [
      ...keys.map((name) => ({ name })),
      sortable("global id"),
      ...columns.map((name) => sortable(name, name)),
    ],
    cellsOf: (index) => {
      const row = rowAt(index);
      return row && [...keys.map((key) => String(row[key] ?? "")), row.global?.join(",") ?? "host", ...row.values];
    },
  });
}

function showStatus({ name, rows, dropped, isPast }: Trace): void {
  const { matches = 0, total = 0 } = shown?.page ?? {};
  status.textContent = [
    `${name}: ${matches < total ? `${matches.toLocaleString("en")} of ` : ""}${countOf(total, "row")}`,
    rows > total && `${(rows - total).toLocaleString("en")} more have come`,
    dropped && `${dropped.toLocaleString("en")} dropped, as the table is full`,
    isPast && "from before the restart",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** A new run's trace of the same values is looked at in the same way. */
function turnTo(trace: Trace): void {
  const isAlike = isSame(
    [...column.options].map(({ value }) => value),
    ["", ...trace.columns],
  );
  if (!isAlike) column.replaceChildren(option("nothing", ""), ...trace.columns.map((name) => option(name)));
  which.value = String(trace.id);
  asked = "";
  change(isAlike ? { trace: trace.id } : { trace: trace.id, condition: "", sort: undefined, descending: false });
}

function showTraces(now: Trace[]): void {
  const names = (all: Trace[]) => all.map(({ id, name }) => [id, name]);
  const isListed = isSame(names(now), names(traces));
  traces = now;
  if (isListed) return;
  which.replaceChildren(...traces.map(({ id, name }) => option(`${id}: ${name}`, String(id))));
  whichLabel.hidden = traces.length < 2;
  // An id may be that of another session's trace.
  const next = current() ?? traces.at(-1);
  if (next) turnTo(next);
}

function showPlot({ wish, plotted }: TraceState): void {
  if (plotted && !plotted.plot) return;
  fold.hidden = (plotted?.plot?.mostRows ?? 0) < 2;
  const narrow = (text: string) => change({ condition: text });
  figure.show(wish?.plot && plotted?.plot && pictureOf(plotted.plot, wish.plot.fold, wish.query.condition, narrow));
}

function show(state: TraceState): void {
  showTraces(state.traces);
  const [trace, { wish, page }] = [current(), state];
  if (wish || !trace) {
    loading.hidden = true;
    notice.textContent = trace ? (state.notice ?? "") : shown ? ENDED : NO_TRACE;
    for (const part of [table.scroller, figure.section]) part.classList.toggle("stale", !page);
  }
  if (page) showPlot(state);
  if (trace && wish && page && wish.query.trace === trace.id) {
    if (!isSame(wish.query, shown?.wish.query)) table.reset();
    shown = { wish, page };
    showRows(trace, page.matches);
  }
  if (trace) showStatus(trace);
  ask();
}

window.addEventListener("message", ({ data }: MessageEvent<TraceState>) => show(data));
onEnter(condition, () => change({ condition: condition.value.trim() }));
which.addEventListener("change", () => {
  const trace = traces.find(({ id }) => String(id) === which.value);
  if (trace) turnTo(trace);
});
for (const select of [column, fold]) select.addEventListener("change", ask);
stop.addEventListener("click", breakAtRow);
save.addEventListener("click", () => send({ kind: "save" }));
send({ kind: "ready" });
