/** The logpoint that makes a trace, and the breakpoint that stops at one of its rows. */

import * as vscode from "vscode";
import { request } from "./focus";
import { breakpointsOn, type Gutter, lineOf, replaceBreakpoints } from "./lineBreakpoints";
import { notify } from "./notices";
import type { Trace } from "./protocol";

const MARK = "/trace";

/** At the commas outside any brackets. */
function splitList(text: string): string[] {
  const items = [""];
  let depth = 0;
  for (const character of text) {
    depth += Number("([{".includes(character)) - Number(")]}".includes(character));
    items.push(character === "," && !depth ? "" : `${items.pop() ?? ""}${character}`);
  }
  return items.map((item) => item.trim()).filter(Boolean);
}

export async function traceValues(gutter?: Gutter): Promise<void> {
  const line = lineOf(gutter);
  if (!line) return;
  const old = breakpointsOn(line).find(({ logMessage }) => logMessage);
  const text = await vscode.window.showInputBox({
    title: `Trace values at line ${line.range.start.line + 1}`,
    prompt: "Expressions, such as sum, in[cell]. Each lane that comes here adds a row to a table, and goes on.",
    value: [...(old?.logMessage ?? "").matchAll(/\{(.+?)\}/g)].map(([, expression]) => expression).join(", "),
  });
  if (text === undefined) return;
  const message = [MARK, ...splitList(text).map((expression) => `{${expression}}`)].join(" ");
  replaceBreakpoints(line, new vscode.SourceBreakpoint(line, true, old?.condition, old?.hitCondition, message));
}

/** The logpoint is turned off: sharing its line, it would have to halt the program for every lane. */
export async function breakAtRow(session: vscode.DebugSession, trace: Trace, row: number): Promise<void> {
  if (!trace.file) throw new Error(`${trace.name} is no source line.`);
  const { condition, hitCondition } = await request(session, "gpu/traceBreakpoint", { trace: trace.id, row });
  const uri = vscode.Uri.file(trace.file);
  const line = new vscode.Location(uri, new vscode.Position(trace.line - 1, 0));
  // VS Code keeps one breakpoint for each column.
  const column = (await vscode.workspace.openTextDocument(uri)).lineAt(
    line.range.start,
  ).firstNonWhitespaceCharacterIndex;
  const place = new vscode.Location(uri, line.range.start.translate(0, column || 1));
  const logpoints = breakpointsOn(line)
    .filter(({ logMessage }) => logMessage)
    .map((old) => new vscode.SourceBreakpoint(line, false, old.condition, old.hitCondition, old.logMessage));
  const made = new vscode.SourceBreakpoint(place, true, condition || undefined, hitCondition || undefined);
  replaceBreakpoints(line, ...logpoints, made);
  const turn = hitCondition && `, from hit ${hitCondition}`;
  const said = `${trace.name} now stops for ${condition || "any thread"}${turn}, and its trace is turned off.`;
  if (await notify("Information", said, "Restart")) {
    await vscode.commands.executeCommand("workbench.action.debug.restart", undefined, { sessionId: session.id });
  }
}
