/** The adapter's `gpu/*` requests, and the messages between the extension and its views. */

import type { DebugProtocol } from "@vscode/debugprotocol";

export type Vector = [number, number, number];

export interface Location {
  file: string | null;
  line: number;
}

export interface Lane extends Location {
  threadId: number;
  global: Vector;
  group: Vector;
  local: Vector;
  state: string;
}

export interface Grid {
  kernel: string;
  groupSize: Vector;
  groups: Vector;
  lastFastest: boolean;
  dimensions: number;
  /** The first running lane of each running group. */
  running: (Location & { group: Vector; local: Vector })[];
  lanes: Lane[];
  warpSize?: number;
  fault?: string;
  faultedGroups: Vector[];
}

export interface Rank extends Location {
  name: string;
  threadId: number;
}

export interface Reading {
  global: Vector;
  value?: string;
  error?: string;
}

export interface NumberArray {
  count: number;
  min: number | null;
  max: number | null;
  mean: number | null;
  nan: number;
  inf: number;
  firstNan: number | null;
  shape: number[];
  /** NaN and the infinities are text. */
  values: (number | string)[];
}

export interface Thread {
  id: number;
  name: string;
}

export interface StackNode extends Location {
  function: string;
  count: number;
  host: boolean;
  processes: string;
  threadId: number;
  frameId: number | null;
  children: StackNode[];
  /** For each process, one thread whose stack ends here. */
  threads: Thread[];
}

export interface Side {
  name: string;
  source: { name: string };
  line: number;
}

export interface Trace extends Location {
  id: number;
  name: string;
  columns: string[];
  rows: number;
  dropped: number;
  isPast: boolean;
  /** What its rows differ in, besides the global id. */
  keys: ("rank" | "kernel" | "launch")[];
}

export interface TraceQuery {
  trace?: number;
  condition: string;
  sort?: string;
  descending: boolean;
}

export interface TraceRow {
  id: number;
  rank: number | null;
  kernel: string | null;
  launch: number | null;
  global: Vector | null;
  values: string[];
}

export interface TracePage {
  rows: TraceRow[];
  matches: number;
  total: number;
}

export interface PlotAxis {
  axis: number;
  first: number;
  last: number;
  step: number;
}

export interface Plot {
  axes: [PlotAxis] | [PlotAxis, PlotAxis];
  values: (number | string | null)[];
  min: number | null;
  max: number | null;
  mostRows: number;
}

export interface Requests {
  "gpu/lane": [{ threadId: number }, Lane];
  "gpu/focus": [{ threadId?: number; group?: Vector; local?: Vector; reveal: true }, unknown];
  "gpu/grid": [{ threadId: number }, Grid];
  "gpu/where": [object, { locations: (Location & { count: number; host: boolean })[] }];
  "gpu/across": [{ expression: string; frameId: number; scope: "group" }, { values: Reading[] }];
  "gpu/array": [{ expression: string; frameId: number; count?: number; values: number }, NumberArray];
  "gpu/ranks": [object, { ranks: Rank[] }];
  "gpu/stacks": [object, { stacks: StackNode[] }];
  "gpu/fault": [object, { name: string; sides: Side[] }];
  "gpu/traceRows": [TraceQuery & { start: number; count: number }, TracePage];
  "gpu/tracePlot": [{ trace?: number; condition: string; column: string; fold: string }, Plot];
  "gpu/traceBreakpoint": [{ trace: number; row: number }, { condition: string; hitCondition: string }];
  "gpu/exportTrace": [TraceQuery & { path: string }, { path: string; rows: number }];
  "gpu/checkCondition": [{ condition: string }, unknown];
  "gpu/processes": [object, { processes: { processId: number; command: string; runtime: string | null }[] }];
  stackTrace: [{ threadId: number; levels: number }, DebugProtocol.StackTraceResponse["body"]];
  evaluate: [{ expression: string; frameId?: number; context: "repl" }, object];
}

export interface LanesState {
  expression: string;
  notice?: string;
  /** The page keeps what it has meanwhile. */
  isLoading?: boolean;
  /** Only `focusedThread` is sent, as the rest is as it was. */
  isMove?: boolean;
  grid?: Grid;
  focusedThread?: number;
  readings?: Reading[];
  ranks?: Rank[];
  focusedRank?: string;
  /** Of the fault, if it has several. */
  sides?: Side[];
}

export type Destination = { group: Vector; local: Vector } | { threadId: number };

export type LanesMessage =
  | { kind: "ready" }
  | { kind: "colour"; expression: string }
  | { kind: "side"; side: Side }
  | ({ kind: "focus" } & Destination);

export interface ArrayQuery {
  expression: string;
  count?: number;
}

export interface ArrayState extends ArrayQuery {
  notice?: string;
  array?: NumberArray;
  thread?: string;
}

export type ArrayMessage = { kind: "ready" } | ({ kind: "query" } & ArrayQuery);

export interface TraceWish {
  query: TraceQuery;
  start: number;
  count: number;
  plot?: { column: string; fold: string };
}

export interface TraceState {
  traces: Trace[];
  /** What the rest answers. Without it, only the traces' sizes are news. */
  wish?: TraceWish;
  notice?: string;
  page?: TracePage;
  /** It has no `plot` if that is the one that was last sent. */
  plotted?: { key: string; plot?: Plot };
}

export type TraceMessage =
  { kind: "ready" } | { kind: "wish"; wish: TraceWish } | { kind: "break"; row: number } | { kind: "save" };
