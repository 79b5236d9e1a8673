/** Draws the Lanes view: the launch's blocks, one block's lanes, and the legend. */

import type { Grid, Lane, LanesMessage, LanesState, Location, Vector } from "../src/protocol";
import { countOf, placeOf } from "../src/words";
import { byKind, byValue, OTHER, UNREAD, unreadLegend } from "./colouring";
import { legendEntry } from "./colours";
import { element, onEnter, onState } from "./dom";
import { boxOf, pointsOf } from "./layout";
import { type Cell, CellMap } from "./map";

const MAX_BLOCKS = 2048;
const MARKED = ["faulted", "inactive", "at barrier"];
// The page's padding, and room for a scroll bar that the map itself may bring.
const MARGINS = 34;

const vscode = acquireVsCodeApi();
const send = (message: LanesMessage) => vscode.postMessage(message);

const expression = element("input", {
  id: "expression",
  placeholder: "source line, or an expression",
  spellcheck: "false",
});
const loading = element("div", { id: "loading", role: "progressbar", "aria-label": "Reading the lanes" });
const fault = element("p", { id: "fault", role: "alert", hidden: "" });
const sides = element("div", { id: "sides", hidden: "" });
const notice = element("p", { id: "notice", role: "status" });
const detail = element("p", { id: "detail" });
const legend = element("ul", { id: "legend", class: "legend", "aria-label": "Legend" });
const marks = element("ul", { id: "marks", class: "legend", "aria-label": "Marks" });
const describe = (text: string) => (detail.textContent = text);
const ranks = new CellMap("ranks", describe);
const rankLegend = element("ul", { id: "rank-legend", class: "legend", "aria-label": "Where the ranks are" });
const job = element("div", { id: "job", hidden: "" }, ranks.section, rankLegend);
const blocks = new CellMap("blocks", describe);
const lanes = new CellMap("lanes", describe);
const maps = element("main", { hidden: "" }, blocks.section, lanes.section, element("div", {}, legend, marks));
const header = element("header", {}, element("label", {}, "Colour by", expression), detail);
document.body.classList.add("lanes");
document.body.append(loading, fault, sides, header, job, notice, maps);

let drawn: LanesState = { expression: "" };
// Of the cells of `lanes`.
let threadIds: (number | undefined)[] = [];

const tuple = (vector: Vector) => `(${vector.join(",")})`;
const room = () => window.innerWidth - MARGINS;

function sizeOf(shape: Vector, noun: string): string {
  return shape[1] * shape[2] === 1 ? countOf(shape[0], noun) : `${shape.join(" × ").replace(/ × 1$/, "")} ${noun}s`;
}

function showSides({ sides: all = [] }: LanesState): void {
  const texts = all.map(({ name, source, line }) => `${source.name}:${line} · ${name}`);
  sides.hidden = !all.length;
  // A redraw must not take the keyboard from a link.
  if (texts.join("") === sides.textContent) return;
  sides.replaceChildren(
    ...all.map((side, index) => {
      const link = element("button", { class: "link" }, texts[index] ?? "");
      link.addEventListener("click", () => send({ kind: "side", side }));
      return link;
    }),
  );
}

function showRanks({ ranks: all = [], focusedRank }: LanesState): void {
  job.hidden = !all.length;
  const lines = byKind(all.map(placeOf), [], "rank");
  const cells = all.map((rank) => ({
    description: `${rank.name}, at ${placeOf(rank)}`,
    background: lines.of(placeOf(rank)),
    isFocused: rank.name === focusedRank,
    choose: () => send({ kind: "focus", threadId: rank.threadId }),
  }));
  // An index is a rank only while none is missing.
  const names = all.every(({ name }, index) => name === `rank ${index}`) ? [""] : undefined;
  ranks.show(`Job: ${countOf(all.length, "rank")}`, cells, { sizes: [all.length, 1, 1], names }, room());
  rankLegend.replaceChildren(...lines.legend);
}

function showBlocks(grid: Grid, own: Lane, colourOf: (location: Location) => string): void {
  const running = new Map(grid.running.map((block) => [tuple(block.group), block]));
  const faulted = new Set(grid.faultedGroups.map(tuple));
  const isWhole = grid.groups[0] * grid.groups[1] * grid.groups[2] <= MAX_BLOCKS;
  const groups = isWhole ? pointsOf(grid.groups, grid) : grid.running.map(({ group }) => group);
  const cells = groups.map((group): Cell => {
    const first = running.get(tuple(group));
    if (!first) return { description: `block ${tuple(group)} is not running` };
    const mark = faulted.has(tuple(group)) ? "faulted" : undefined;
    return {
      description: `block ${tuple(group)}, ${mark ? `${mark}, ` : ""}whose first lane is at ${placeOf(first)}`,
      background: colourOf(first),
      mark,
      isFocused: tuple(group) === tuple(own.group),
      choose: () => send({ kind: "focus", group, local: first.local }),
    };
  });
  const heading = `${grid.kernel}: ${sizeOf(grid.groups, "block")}, ${running.size.toLocaleString("en")} running${isWhole ? "" : " and shown"}`;
  blocks.show(heading, cells, isWhole ? boxOf(grid.groups, grid) : { sizes: [cells.length, 1, 1] }, room());
}

function markLegend(grid: Grid): HTMLElement[] {
  const marked = MARKED.flatMap((state) => {
    const count = grid.lanes.filter((lane) => lane.state === state).length;
    if (!count) return [];
    const entry = legendEntry(OTHER, `${state} · ${countOf(count, "lane")}`);
    entry.firstElementChild?.setAttribute("data-state", state);
    return entry;
  });
  return maps.querySelector("[aria-disabled=true]") ? [...marked, legendEntry("", "not running")] : marked;
}

function draw(state: LanesState): void {
  const { grid, readings, focusedThread, expression: asked } = state;
  showRanks(state);
  const own = grid?.lanes[0];
  maps.hidden = !own;
  if (!grid || !own) return;
  const lines = byKind(grid.lanes.map(placeOf), grid.running.map(placeOf));
  const values = readings && byValue(readings.flatMap(({ value }) => value ?? []));
  showBlocks(grid, own, (location) => (values ? OTHER : lines.of(placeOf(location))));

  const { warpSize } = grid;
  const running = new Map(grid.lanes.map((lane) => [tuple(lane.local), lane]));
  const read = new Map(readings?.map((reading) => [tuple(reading.global), reading]));
  const points = pointsOf(grid.groupSize, grid);
  threadIds = points.map((local) => running.get(tuple(local))?.threadId);
  const cells = points.map((local, index): Cell => {
    const lane = running.get(tuple(local));
    if (!lane) return { description: `lane ${tuple(local)} is not running` };
    const { value, error } = read.get(tuple(lane.global)) ?? {};
    const reading = !values ? "" : value === undefined ? `, ${error ?? "not read"}` : `, ${asked} = ${value}`;
    const warp = warpSize ? `warp ${Math.floor(index / warpSize)}, ` : "";
    return {
      description: `lane ${tuple(local)}, global ${tuple(lane.global)}, ${warp}${lane.state}, ${placeOf(lane)}${reading}`,
      background: !values ? lines.of(placeOf(lane)) : value === undefined ? UNREAD : values.of(value),
      mark: MARKED.find((mark) => mark === lane.state),
      isFocused: lane.threadId === focusedThread,
      choose: () => send({ kind: "focus", group: lane.group, local }),
    };
  });
  const heading = `Block ${tuple(own.group)}: ${sizeOf(grid.groupSize, "lane")}`;
  lanes.show(heading, cells, { ...boxOf(grid.groupSize, grid), warpSize }, room());
  legend.replaceChildren(...(values ?? lines).legend, ...unreadLegend(readings ?? []));
  marks.replaceChildren(...markLegend(grid));
}

function show(sent: LanesState): void {
  const state = sent.isMove ? { ...drawn, ...sent } : sent;
  const { grid, isLoading = false } = state;
  loading.hidden = !isLoading;
  maps.setAttribute("aria-busy", String(isLoading));
  maps.classList.toggle("stale", isLoading || !grid?.lanes.length);
  job.classList.toggle("stale", isLoading || !state.ranks);
  notice.textContent = state.notice ?? (isLoading && maps.hidden ? "Reading the lanes…" : "");
  if (isLoading) return;
  if (document.activeElement !== expression) expression.value = state.expression;
  fault.hidden = !grid?.fault;
  if (fault.textContent !== grid?.fault) fault.textContent = grid?.fault ?? "";
  showSides(state);
  describe("");
  if (!grid && !state.ranks) return;
  drawn = state;
  if (sent.isMove) lanes.select(threadIds.indexOf(sent.focusedThread));
  else draw(state);
}

onEnter(expression, () => send({ kind: "colour", expression: expression.value }));
onState(({ grid, ranks, isLoading, isMove }) => !grid && !ranks && !isLoading && !isMove, show);
window.addEventListener("resize", () => draw(drawn));
show({ ...drawn, isLoading: true });
send({ kind: "ready" });
