/** VS Code's own Run to Cursor and Run to Line set a breakpoint, at which any lane stops. Ours wait for one lane. */

import * as vscode from "vscode";
import { consoleCommand, type Focus, isHostThread } from "./focus";
import { type Gutter, lineOf } from "./lineBreakpoints";

export async function runToLine({ frame }: Focus, gutter?: Gutter): Promise<void> {
  const line = lineOf(gutter);
  if (frame && line)
    await consoleCommand(frame.session, `/until ${line.uri.fsPath}:${line.range.start.line + 1}`, frame.frameId);
}

/** It stands in for Run to Cursor while a lane is in focus. Run to Line is no command, and so can't be replaced. */
export function runToCursor(focus: Focus): vscode.Disposable {
  let standIn: vscode.Disposable | undefined;
  function update(): void {
    const isLane = focus.threadName !== undefined && !isHostThread(focus.threadName);
    void vscode.commands.executeCommand("setContext", "gpu-dap.hasLane", isLane);
    // The adapter knows a source that it has served by its reference, which only VS Code has.
    if (isLane && vscode.window.activeTextEditor?.document.uri.scheme === "file") {
      standIn ??= vscode.commands.registerCommand("editor.debug.action.runToCursor", () => runToLine(focus));
    } else {
      standIn?.dispose();
      standIn = undefined;
    }
  }
  return vscode.Disposable.from(focus.onDidChange(update), vscode.window.onDidChangeActiveTextEditor(update), {
    dispose: () => void standIn?.dispose(),
  });
}
