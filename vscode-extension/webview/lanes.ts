/** Draws the Lanes view: the launch's blocks, one block's lanes, and the legend. */

import type { Grid, Lane, LanesMessage, LanesState, Location, Reading, Vector } from "../src/protocol";
import { fraction, KINDS, legendEntry, ramp, rampLegend } from "./colours";
import { element, onEnter, onState } from "./dom";
import { type Cell, CellMap, columnsOf, pointsOf } from "./map";

const MAX_BLOCKS = 2048;

const vscode = acquireVsCodeApi();
const send = (message: LanesMessage) => vscode.postMessage(message);

const expression = element("input", {
  id: "expression",
  placeholder: "source line, or type an expression",
  spellcheck: "false",
});
const notice = element("p", { id: "notice", role: "status" });
const detail = element("p", { id: "detail" });
const legend = element("ul", { id: "legend", class: "legend", "aria-label": "Legend" });
const describe = (text: string) => (detail.textContent = text);
const blocks = new CellMap("blocks", describe);
const lanes = new CellMap("lanes", describe);
const maps = element("main", { hidden: "" }, blocks.section, lanes.section, legend);
document.body.append(element("header", {}, element("label", {}, "Colour by", expression), detail), notice, maps);

const tuple = (vector: Vector) => `(${vector.join(",")})`;
const size = (shape: Vector) => shape.join(" × ").replace(/( × 1)+$/, "");
const place = ({ file, line }: Location) => (file ? `${file.split(/[\\/]/).pop() ?? ""}:${line}` : "no source");
const countOf = (count: number, noun: string) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

interface Colouring {
  of: (label: string) => string;
  legend: HTMLElement[];
}

/** A colour for each label, in an order that doesn't change with the focus. `others` get one, but aren't counted. */
function byKind(labels: string[], others: string[] = []): Colouring {
  const inOrder = (some: string[]) => [...new Set(some)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const kinds = inOrder([...new Set([...labels, ...others])].slice(0, KINDS));
  const of = (label: string) => (kinds.includes(label) ? `var(--kind-${kinds.indexOf(label)})` : "var(--other)");
  const entry = (name: string, colour: string) => {
    const count = labels.filter((label) => of(label) === colour).length;
    return legendEntry(colour, count ? `${name} · ${countOf(count, "lane")}` : name);
  };
  const legend = kinds.map((kind) => entry(kind, of(kind)));
  return {
    of,
    legend: [...labels, ...others].every((label) => kinds.includes(label))
      ? legend
      : [...legend, entry("others", "var(--other)")],
  };
}

function numberIn(text: string): number {
  // A char is shown as `97 'a'`.
  return Number(text.replace(/ '.*'$/, ""));
}

const UNREAD = "var(--unread)";
const isSpecial = (text: string) => /^-?(nan|inf)\b/i.test(text);

function byValue(values: string[]): Colouring {
  const numbers = values.filter((value) => !isSpecial(value)).map(numberIn);
  if (new Set(numbers).size <= KINDS || !numbers.every(Number.isFinite)) return byKind(values);
  const [min, max] = [Math.min(...numbers), Math.max(...numbers)];
  const special = values.length - numbers.length;
  return {
    of: (value) => (isSpecial(value) ? "var(--nan)" : ramp(fraction(numberIn(value), min, max))),
    legend: [
      rampLegend(min, max),
      ...(special ? [legendEntry("var(--nan)", `NaN or infinite · ${countOf(special, "lane")}`)] : []),
    ],
  };
}

function unreadLegend(readings: Reading[]): HTMLElement[] {
  const errors = readings.flatMap(({ error }) => error?.replace(/\.$/, "") ?? []);
  return [...new Set(errors)]
    .slice(0, KINDS)
    .map((error) =>
      legendEntry(UNREAD, `${error} · ${countOf(errors.filter((other) => other === error).length, "lane")}`),
    );
}

function showBlocks(grid: Grid, own: Lane, colourOf: (location: Location) => string): void {
  const running = new Map(grid.running.map((block) => [tuple(block.group), block]));
  const isWhole = grid.groups[0] * grid.groups[1] * grid.groups[2] <= MAX_BLOCKS;
  const groups = isWhole ? pointsOf(grid.groups, grid) : grid.running.map(({ group }) => group);
  const cells = groups.map((group): Cell => {
    const first = running.get(tuple(group));
    if (!first) return { description: `block ${tuple(group)} is not running` };
    return {
      description: `block ${tuple(group)}, whose first lane is at ${place(first)}`,
      background: colourOf(first),
      isFocused: tuple(group) === tuple(own.group),
      choose: () => send({ kind: "focus", group, local: first.local }),
    };
  });
  const heading = `${grid.kernel}: ${size(grid.groups)} blocks, ${running.size.toLocaleString("en")} running${isWhole ? "" : " and shown"}`;
  blocks.show(
    heading,
    cells,
    columnsOf(isWhole ? grid.groups : [cells.length, 1, 1], isWhole ? grid : { ...grid, lastFastest: false }),
  );
}

function show({ grid, readings, focusedThread, expression: asked, notice: said }: LanesState): void {
  if (document.activeElement !== expression) expression.value = asked;
  notice.textContent = said ?? "";
  describe("");
  const own = grid?.lanes[0];
  maps.classList.toggle("stale", !own);
  if (!grid || !own) return;
  maps.hidden = false;
  const lines = byKind(grid.lanes.map(place), grid.running.map(place));
  const values = readings && byValue(readings.flatMap(({ value }) => value ?? []));
  showBlocks(grid, own, (location) => (values ? "var(--other)" : lines.of(place(location))));

  const running = new Map(grid.lanes.map((lane) => [tuple(lane.local), lane]));
  const read = new Map(readings?.map((reading) => [tuple(reading.global), reading]));
  const cells = pointsOf(grid.groupSize, grid).map((local): Cell => {
    const lane = running.get(tuple(local));
    if (!lane) return { description: `lane ${tuple(local)} is not running` };
    const { value, error } = read.get(tuple(lane.global)) ?? {};
    const reading = !values ? "" : value === undefined ? `, ${error ?? "not read"}` : `, ${asked} = ${value}`;
    return {
      description: `lane ${tuple(local)}, global ${tuple(lane.global)}, ${lane.state}, ${place(lane)}${reading}`,
      background: !values ? lines.of(place(lane)) : value === undefined ? UNREAD : values.of(value),
      isFocused: lane.threadId === focusedThread,
      choose: () => send({ kind: "focus", group: lane.group, local }),
    };
  });
  lanes.show(`Block ${tuple(own.group)}: ${size(grid.groupSize)} lanes`, cells, columnsOf(grid.groupSize, grid));
  const idle = maps.querySelector("[aria-disabled=true]") ? [legendEntry("", "not running")] : [];
  legend.replaceChildren(...(values ?? lines).legend, ...unreadLegend(readings ?? []), ...idle);
}

onEnter(expression, () => send({ kind: "colour", expression: expression.value }));
onState(({ grid }) => !grid, show);
// A page that gets the keyboard back has forgotten which of its elements had it.
let lastUsed: EventTarget | null = null;
document.addEventListener("focusin", ({ target }) => (lastUsed = target));
window.addEventListener("focus", () => {
  if (lastUsed instanceof HTMLElement) lastUsed.focus({ preventScroll: true });
});
send({ kind: "ready" });
