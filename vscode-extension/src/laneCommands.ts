/** The lane in the status bar, and the commands that name a lane. */

import * as vscode from "vscode";
import { explain, type Focus, request } from "./focus";

const EXAMPLES = "19,13 for a global id, or a filter such as @block(2,1) @thread(3,5)";

function asFilter(text: string): string {
  return text.trim().replace(/^\(?([\d*][\d\s,.*]*)\)?$/, "@global($1)");
}

export function laneStatus(focus: Focus): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("gpu-dap.lane", vscode.StatusBarAlignment.Left);
  item.name = "Focused lane";
  item.command = "gpu-dap.goToLane";
  item.tooltip = "Go to another lane";
  const subscription = focus.onDidChange(() => {
    item.text = `$(target) ${focus.threadName ?? ""}`;
    if (focus.threadName) item.show();
    else item.hide();
  });
  return vscode.Disposable.from(item, subscription);
}

interface Destination extends vscode.QuickPickItem {
  threadId?: number;
}

function chooseLane(focus: Focus): Promise<Destination | undefined> {
  const listed = focus.threads
    .filter(({ name }) => !/^host \d/.test(name))
    .map(({ id, name }) => ({ label: name, threadId: id }));
  const picker = vscode.window.createQuickPick<Destination>();
  picker.title = "Go to lane";
  picker.placeholder = `Type ${EXAMPLES}`;
  picker.items = listed;
  const typed = () =>
    asFilter(picker.value).startsWith("@") ? { label: asFilter(picker.value), alwaysShow: true } : undefined;
  picker.onDidChangeValue(() => {
    const filter = typed();
    picker.items = filter ? [filter] : listed;
  });
  picker.show();
  return new Promise<Destination | undefined>((resolve) => {
    // The list lags behind quick typing.
    picker.onDidAccept(() => resolve(typed() ?? picker.selectedItems[0]));
    picker.onDidHide(() => resolve(undefined));
  }).finally(() => picker.dispose());
}

export async function goToLane(focus: Focus): Promise<void> {
  const chosen = await chooseLane(focus);
  if (!chosen || !focus.frame) return;
  const { session, frameId } = focus.frame;
  try {
    if (chosen.threadId) {
      const { threadId, group, local } = await request(session, "gpu/lane", { threadId: chosen.threadId });
      await request(session, "gpu/focus", { threadId, group, local, reveal: true });
    } else {
      await request(session, "evaluate", { expression: `/focus ${chosen.label}`, frameId, context: "repl" });
    }
  } catch (error) {
    void vscode.window.showErrorMessage(explain(error));
  }
}

async function focusedFilter({ frame }: Focus): Promise<string> {
  const lane = frame && (await request(frame.session, "gpu/lane", { threadId: frame.threadId }).catch(() => undefined));
  return `@global(${lane?.global.join(",") ?? "0"})`;
}

export async function breakOnWorkItem(focus: Focus, gutter?: { uri: vscode.Uri; lineNumber: number }): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const uri = gutter?.uri ?? editor?.document.uri;
  const line = gutter ? gutter.lineNumber - 1 : editor?.selection.active.line;
  if (!uri || line === undefined) return;
  const there = vscode.debug.breakpoints
    .filter((breakpoint) => breakpoint instanceof vscode.SourceBreakpoint)
    .filter(({ location }) => location.uri.toString() === uri.toString() && location.range.start.line === line);
  const [old] = there;
  const filter = await focusedFilter(focus);
  const text = await vscode.window.showInputBox({
    title: `Break on a work-item at line ${line + 1}`,
    prompt: `${EXAMPLES}. "&& x > 0" may follow a filter.`,
    value: !old?.condition ? filter : old.condition.startsWith("@") ? old.condition : `${filter} && (${old.condition})`,
    validateInput: (typed) => (asFilter(typed).startsWith("@") ? undefined : `Type ${EXAMPLES}.`),
  });
  if (!text) return;
  const location = new vscode.Location(uri, new vscode.Position(line, 0));
  vscode.debug.removeBreakpoints(there);
  vscode.debug.addBreakpoints([
    new vscode.SourceBreakpoint(location, true, asFilter(text), old?.hitCondition, old?.logMessage),
  ]);
}
