/** Draws the array view: its controls, its statistics and the chart. */

import type { ArrayMessage, ArrayState, NumberArray } from "../src/protocol";
import { heatMap, plot, type Series } from "./chart";
import { element, formatNumber, onEnter, onState } from "./dom";
import { Figure, seriesOf } from "./figure";

const vscode = acquireVsCodeApi<{ style: string; columns: string }>();
const send = (message: ArrayMessage) => vscode.postMessage(message);

const expression = element("input", { id: "expression", spellcheck: "false" });
const count = element("input", { id: "count", type: "number", min: "1", placeholder: "all" });
const columns = element("input", { id: "columns", type: "number", min: "1" });
const style = element("select", { id: "style" }, element("option", {}, "Heat map"), element("option", {}, "Plot"));
const notice = element("p", { id: "notice", role: "status" });
const statistics = element("dl", { id: "statistics" });
const figure = new Figure("The elements. The arrow keys read them.");
const content = element("div", { hidden: "" }, statistics, figure.section);
const controls = { Array: expression, Count: count, Columns: columns, As: style };
const labels = Object.entries(controls).map(([name, control]) => element("label", {}, name, control));
document.body.append(element("header", {}, ...labels), notice, content);

let shown: { array: NumberArray; series: Series } | undefined;

function subscripts(index: number, shape: number[]): string {
  return shape.reduceRight((text, size, axis) => {
    const own = axis ? index % size : index;
    index = Math.floor(index / size);
    return `[${own}]${text}`;
  }, "");
}

function naturalColumns({ shape, values }: NumberArray): number {
  if (shape.length > 1) return shape.at(-1) ?? 1;
  return values.length <= 16 ? values.length : 2 ** Math.ceil(Math.log2(values.length) / 2);
}

function draw(): void {
  vscode.setState({ style: style.value, columns: columns.value });
  if (!shown) return;
  const { array, series } = shown;
  const isPlot = style.value === "Plot";
  columns.placeholder = String(naturalColumns(array));
  columns.disabled = isPlot;
  const across = Math.min(Math.max(Math.floor(columns.valueAsNumber), 1) || naturalColumns(array), array.values.length);
  figure.show({
    series,
    isPlot,
    draw: (canvas, room) => (isPlot ? plot(canvas, series, room) : heatMap(canvas, series, across, room)),
    name: (index) => subscripts(index, array.shape),
  });
}

function showStatistics(array: NumberArray, thread?: string): void {
  const number = (value: number | null) => (value === null ? "none" : formatNumber(value));
  const first = array.firstNan === null ? "" : `, first at ${subscripts(array.firstNan, array.shape)}`;
  const rows = {
    shape: array.shape.join(" × "),
    min: number(array.min),
    max: number(array.max),
    mean: number(array.mean),
    NaN: `${array.nan}${first}`,
    infinite: String(array.inf),
    ...(thread ? { "read in": thread } : {}),
  };
  statistics.replaceChildren(
    ...Object.entries(rows).map(([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text))),
  );
}

function show({ array, thread, ...state }: ArrayState): void {
  if (document.activeElement !== expression) expression.value = state.expression;
  if (document.activeElement !== count) count.value = String(state.count ?? "");
  const isPartial = array && array.values.length < array.count;
  notice.textContent = isPartial
    ? `The first ${array.values.length.toLocaleString("en")} elements are drawn. The statistics cover all of them.`
    : (state.notice ?? "");
  content.classList.toggle("stale", !array);
  if (!array) return;
  content.hidden = false;
  shown = { array, series: seriesOf(array) };
  showStatistics(array, thread);
  draw();
}

onState(({ array }) => !array, show);
for (const input of [expression, count]) {
  onEnter(input, () => send({ kind: "query", expression: expression.value, count: count.valueAsNumber || undefined }));
}
for (const input of [columns, style]) input.addEventListener("input", draw);

style.value = vscode.getState()?.style ?? style.value;
columns.value = vscode.getState()?.columns ?? "";
send({ kind: "ready" });
