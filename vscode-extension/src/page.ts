/** A view's page. It holds none of the program's text: that arrives in messages, and is shown as text. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";

export function loadPage(webview: vscode.Webview, extension: vscode.Uri, name: "lanes" | "array" | "trace"): void {
  const folder = vscode.Uri.joinPath(extension, "webview");
  const address = (file: string) => webview.asWebviewUri(vscode.Uri.joinPath(folder, file)).toString();
  const nonce = randomUUID();
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [folder] };
  webview.html = `<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="UTF-8">
  <meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'">
  <link rel="stylesheet" nonce="${nonce}" href="${address("style.css")}">
</head>
<body><script nonce="${nonce}" src="${address(`${name}.js`)}"></script></body>
</html>`;
}

const panels = new Set<vscode.WebviewPanel>();

/** The manifest locks their editor group, so that no source opens over them. Beside would pass that group by. */
export function openPanel(
  extension: vscode.Uri,
  name: "array" | "trace",
  title: string,
  { preserveFocus = false, retainContextWhenHidden = false } = {},
): vscode.WebviewPanel {
  const viewColumn = [...panels].at(-1)?.viewColumn ?? vscode.ViewColumn.Beside;
  const place = { viewColumn, preserveFocus };
  const panel = vscode.window.createWebviewPanel(`gpu-dap.${name}`, title, place, { retainContextWhenHidden });
  panels.add(panel);
  panel.onDidDispose(() => panels.delete(panel));
  loadPage(panel.webview, extension, name);
  return panel;
}
