/** The line that a command is about, and the breakpoints on it. */

import * as vscode from "vscode";

/** What the gutter's menu gives a command. */
export interface Gutter {
  uri: vscode.Uri;
  lineNumber: number;
}

export function lineOf(gutter?: Gutter): vscode.Location | undefined {
  const editor = vscode.window.activeTextEditor;
  const uri = gutter?.uri ?? editor?.document.uri;
  const line = gutter ? gutter.lineNumber - 1 : editor?.selection.active.line;
  return uri && line !== undefined ? new vscode.Location(uri, new vscode.Position(line, 0)) : undefined;
}

export function breakpointsOn({ uri, range }: vscode.Location): vscode.SourceBreakpoint[] {
  return vscode.debug.breakpoints
    .filter((breakpoint) => breakpoint instanceof vscode.SourceBreakpoint)
    .filter(({ location }) => location.uri.toString() === uri.toString())
    .filter(({ location }) => location.range.start.line === range.start.line);
}

export function replaceBreakpoints(line: vscode.Location, ...breakpoints: vscode.SourceBreakpoint[]): void {
  vscode.debug.removeBreakpoints(breakpointsOn(line));
  vscode.debug.addBreakpoints(breakpoints);
}
