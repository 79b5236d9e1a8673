/** A job's merged stacks, as a tree beside the map. */

import * as vscode from "vscode";
import { type Focus, refresher, request, splitName } from "./focus";
import { explain, showError } from "./notices";
import type { StackNode, Thread } from "./protocol";
import { countOf, placeOf } from "./words";

const VIEW = "gpu-dap.stacks";
const GO = "gpu-dap.goToStack";
// More ranks than this are listed only on demand.
const FEW = 4;
const SELECTION_MS = 3000;
const MAX_STEPS = 200;

type Entry = StackNode | Thread;

function childrenOf(entry: Entry): Entry[] {
  if (!("children" in entry)) return [];
  return [...entry.children, ...(entry.threads.length > 1 || entry.children.length ? entry.threads : [])];
}

function describe(entry: Entry): [label: string, description: string] {
  if (!("children" in entry)) return splitName(entry.name)[0] ? splitName(entry.name) : [entry.name, ""];
  const { function: name, file, processes, count, host } = entry;
  return [name, [processes, file && placeOf(entry), !host && countOf(count, "lane")].filter(Boolean).join(" · ")];
}

function itemOf(entry: Entry): vscode.TreeItem {
  const [label, description] = describe(entry);
  const item = new vscode.TreeItem(label);
  item.description = description;
  item.tooltip = `${label} ${description}`;
  item.command = { command: GO, title: "Go to", arguments: [entry] };
  if ("children" in entry && childrenOf(entry).length) {
    const { Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
    item.collapsibleState = entry.threads.length > FEW ? Collapsed : Expanded;
  }
  return item;
}

function selectedFrame(threadId: number): number | undefined {
  const item = vscode.debug.activeStackItem;
  return item instanceof vscode.DebugStackFrame && item.threadId === threadId ? item.frameId : undefined;
}

/** Until VS Code has answered the action by selecting a frame of that thread. */
async function selecting(threadId: number, action: () => Thenable<unknown>): Promise<void> {
  let listener: vscode.Disposable | undefined;
  const selected = new Promise<void>((resolve) => {
    listener = vscode.debug.onDidChangeActiveStackItem(() => selectedFrame(threadId) && resolve());
    setTimeout(resolve, SELECTION_MS);
  });
  await Promise.all([action(), selected]).finally(() => void listener?.dispose());
}

/** Neither DAP nor VS Code's API can select a frame, so it is walked to from the top. */
async function goTo(session: vscode.DebugSession, entry: Entry): Promise<void> {
  const [threadId, frameId] = "children" in entry ? [entry.threadId, entry.frameId] : [entry.id, null];
  await selecting(threadId, () => request(session, "gpu/focus", { threadId, reveal: true }));
  if (frameId === null || frameId === selectedFrame(threadId)) return;
  // The command wraps around, and skips the frames that are greyed out.
  const ends = new Set([frameId, undefined]);
  while (!ends.has(selectedFrame(threadId)) && ends.size < MAX_STEPS) {
    ends.add(selectedFrame(threadId));
    await selecting(threadId, () => vscode.commands.executeCommand("workbench.action.debug.callStackDown"));
  }
  // That command has given the keyboard to the source.
  await vscode.commands.executeCommand(`${VIEW}.focus`);
}

export function stacksView(focus: Focus): vscode.Disposable {
  const changed = new vscode.EventEmitter<undefined>();
  let shown: { halt?: object; session?: vscode.DebugSession; stacks: StackNode[]; notice?: string } = { stacks: [] };
  const view = vscode.window.createTreeView<Entry>(VIEW, {
    treeDataProvider: {
      onDidChangeTreeData: changed.event,
      getChildren: (entry) => (entry ? childrenOf(entry) : shown.stacks),
      getTreeItem: itemOf,
    },
  });
  let job: vscode.DebugSession | undefined;
  function setJob(session?: vscode.DebugSession): void {
    job = session;
    void vscode.commands.executeCommand("setContext", "gpu-dap.isJob", job !== undefined);
  }
  async function load(): Promise<typeof shown> {
    const { frame, halt } = focus;
    if (focus.isAt(shown.halt)) return shown;
    if (!frame || !view.visible) return { stacks: [], notice: "The stacks are shown while the job is stopped." };
    try {
      return { halt, session: frame.session, ...(await request(frame.session, "gpu/stacks", {})) };
    } catch (error) {
      return { stacks: [], notice: explain(error) };
    }
  }
  const refresh = refresher(load, (state) => {
    if (state === shown) return;
    shown = state;
    view.message = state.notice;
    changed.fire(undefined);
  });
  return vscode.Disposable.from(
    view,
    changed,
    view.onDidChangeVisibility(refresh),
    focus.onDidChange(() => {
      const { threadName } = focus;
      if (threadName) setJob(splitName(threadName)[0] ? focus.frame?.session : undefined);
      refresh();
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => {
      if (id === job?.id) setJob(undefined);
    }),
    vscode.commands.registerCommand(GO, (entry: Entry) => shown.session && goTo(shown.session, entry).catch(showError)),
  );
}
