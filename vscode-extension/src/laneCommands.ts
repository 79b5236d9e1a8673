/** The lane in the status bar, and the commands that name a lane. */

import * as vscode from "vscode";
import { askOnce, currentFolder, findAdapter } from "./adapter";
import { consoleCommand, type Focus, isHostThread, request, TYPE } from "./focus";
import { breakpointsOn, type Gutter, lineOf, replaceBreakpoints } from "./lineBreakpoints";
import { explain, showError, withoutLinks } from "./notices";

const EXAMPLES = "19,13 for a global id, or a filter such as @block(2,1) @thread(3,5)";

function asFilter(text: string): string {
  return text.trim().replace(/^\(?([\d*][\d\s,.*]*?)\)?(?=\s*(&&|$))/, "@global($1)");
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
    .filter(({ name }) => !isHostThread(name))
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
  if (chosen.threadId)
    await request(session, "gpu/focus", { threadId: chosen.threadId, reveal: true }).catch(showError);
  else await consoleCommand(session, `/focus ${chosen.label}`, frameId);
}

async function focusedFilter({ frame }: Focus): Promise<string> {
  const lane = frame && (await request(frame.session, "gpu/lane", { threadId: frame.threadId }).catch(() => undefined));
  return `@global(${lane?.global.join(",") ?? "0"})`;
}

/** The adapter has the grammar. If none answers, the breakpoint itself will say what is wrong with it. */
async function faultIn(condition: string): Promise<string | undefined> {
  if (!condition.startsWith("@")) return `Type ${EXAMPLES}.`;
  const session = vscode.debug.activeDebugSession;
  if (session?.type === TYPE)
    return request(session, "gpu/checkCondition", { condition }).then(() => undefined, explain);
  const command = findAdapter(currentFolder());
  return command && (await askOnce(command, "gpu/checkCondition", { condition })).message;
}

function askForFilter(title: string, value: string): Promise<string | undefined> {
  const box = vscode.window.createInputBox();
  Object.assign(box, { title, value, prompt: `${EXAMPLES}. "&& x > 0" may follow.` });
  box.onDidChangeValue(() => (box.validationMessage = undefined));
  box.show();
  return new Promise<string | undefined>((resolve) => {
    box.onDidAccept(async () => {
      const condition = asFilter(box.value);
      box.busy = true;
      const fault = await faultIn(condition);
      box.busy = false;
      if (fault) box.validationMessage = withoutLinks(fault);
      else resolve(condition);
    });
    box.onDidHide(() => resolve(undefined));
  }).finally(() => box.dispose());
}

export async function breakOnWorkItem(focus: Focus, gutter?: Gutter): Promise<void> {
  const line = lineOf(gutter);
  if (!line) return;
  const old = breakpointsOn(line).find(({ enabled }) => enabled);
  const filter = await focusedFilter(focus);
  const text = await askForFilter(
    `Break on a work-item at line ${line.range.start.line + 1}`,
    !old?.condition ? filter : old.condition.startsWith("@") ? old.condition : `${filter} && (${old.condition})`,
  );
  if (text) replaceBreakpoints(line, new vscode.SourceBreakpoint(line, true, text, old?.hitCondition, old?.logMessage));
}
