/** Beside each source line, how many lanes stand on it. */

import * as path from "node:path";
import * as vscode from "vscode";
import { type Focus, refresher, request, TYPE } from "./focus";
import type { Requests } from "./protocol";
import { countOf } from "./words";

type Locations = Requests["gpu/where"][1]["locations"];

function shows({ uri }: vscode.TextDocument, file: string): boolean {
  if (uri.scheme !== "debug") return uri.fsPath === vscode.Uri.file(file).fsPath;
  // A source that the adapter serves goes by its path there or, if it has none, by its name.
  return uri.path === file || uri.path === path.posix.basename(file);
}

function labels(document: vscode.TextDocument, locations: Locations): vscode.DecorationOptions[] {
  const counts = new Map<number, number>();
  for (const { file, line, count, host } of locations) {
    if (!host && file && line > 0 && line <= document.lineCount && shows(document, file))
      counts.set(line, count + (counts.get(line) ?? 0));
  }
  return [...counts].map(([line, count]) => ({
    range: document.lineAt(line - 1).range,
    renderOptions: { after: { contentText: countOf(count, "lane") } },
  }));
}

export function laneCounts(focus: Focus): vscode.Disposable {
  const style = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    after: { margin: "0 0 0 2em", fontStyle: "italic", color: new vscode.ThemeColor("editorInfo.foreground") },
  });
  let counted: { halt?: object; locations: Locations } = { locations: [] };
  const refresh = refresher(
    async () => {
      const { frame, halt } = focus;
      if (!frame || !vscode.workspace.getConfiguration(TYPE).get("laneCounts")) return [];
      if (counted.halt !== halt) {
        // It fails when the program has gone on meanwhile, and then there is nothing to show.
        const body = await request(frame.session, "gpu/where", {}).catch(() => undefined);
        counted = { halt, locations: body?.locations ?? [] };
      }
      return counted.locations;
    },
    (locations) => {
      for (const editor of vscode.window.visibleTextEditors)
        editor.setDecorations(style, labels(editor.document, locations));
    },
  );
  return vscode.Disposable.from(
    style,
    focus.onDidChange(refresh),
    vscode.window.onDidChangeVisibleTextEditors(refresh),
    vscode.workspace.onDidChangeConfiguration(refresh),
  );
}
