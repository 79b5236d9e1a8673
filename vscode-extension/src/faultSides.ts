/** A finding with two sides, such as a race: each of its lines says so, and leads to the other. */

import * as vscode from "vscode";
import { type Focus, refresher, request } from "./focus";
import { showError } from "./notices";
import type { Side } from "./protocol";

const SHOW = "gpu-dap.showSide";

export async function showSide(session: vscode.DebugSession, { source, line }: Side): Promise<void> {
  const uri = vscode.debug.asDebugSourceUri(source, session);
  const { viewColumn } =
    vscode.window.visibleTextEditors.find(({ document }) => document.uri.toString() === uri.toString()) ?? {};
  const selection = new vscode.Range(line - 1, 0, line - 1, 0);
  await vscode.window.showTextDocument(uri, { selection, viewColumn }).then(undefined, showError);
}

interface Finding {
  halt: object;
  session: vscode.DebugSession;
  name: string;
  sides: Side[];
}

export function faultSides(focus: Focus): vscode.Disposable {
  const changed = new vscode.EventEmitter<void>();
  const style = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    border: "solid",
    borderWidth: "0 0 0 3px",
    borderColor: new vscode.ThemeColor("editorError.foreground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.errorForeground"),
  });
  let finding: Finding | undefined;

  function sidesIn(document: vscode.TextDocument): { side: Side; range: vscode.Range }[] {
    const { session, sides = [] } = finding ?? {};
    return sides
      .filter(({ source }) => vscode.debug.asDebugSourceUri(source, session).toString() === document.uri.toString())
      .filter(({ line }) => line > 0 && line <= document.lineCount)
      .map((side) => ({ side, range: document.lineAt(side.line - 1).range }));
  }

  function provideCodeLenses(document: vscode.TextDocument): vscode.CodeLens[] {
    const { session, name = "", sides = [] } = finding ?? {};
    return sidesIn(document).flatMap(({ side, range }) =>
      sides
        .filter((other) => other !== side)
        .map((other) => {
          const title = `${name}: ${side.name} here, ${other.name} at ${other.source.name}:${other.line}`;
          return new vscode.CodeLens(range, { title, command: SHOW, arguments: [session, other] });
        }),
    );
  }

  async function load(): Promise<Finding | undefined> {
    const { frame, halt } = focus;
    if (focus.isAt(finding?.halt)) return finding;
    if (!frame || !halt?.isFault) return undefined;
    const fault = await request(frame.session, "gpu/fault", {}).catch(() => undefined);
    return (
      fault && { halt, session: frame.session, name: fault.name, sides: fault.sides.length > 1 ? fault.sides : [] }
    );
  }

  const refresh = refresher(load, (found) => {
    if (found !== finding) changed.fire();
    finding = found;
    for (const editor of vscode.window.visibleTextEditors) editor.setDecorations(style, sidesIn(editor.document));
  });
  return vscode.Disposable.from(
    changed,
    style,
    focus.onDidChange(refresh),
    vscode.window.onDidChangeVisibleTextEditors(refresh),
    vscode.languages.registerCodeLensProvider("*", { onDidChangeCodeLenses: changed.event, provideCodeLenses }),
    vscode.commands.registerCommand(SHOW, showSide),
  );
}
