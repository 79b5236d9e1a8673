/** Notifications. Their text may be the program's, so none of it becomes a link. */

import * as vscode from "vscode";

/** VS Code would make `[label](command:…)` run that command, in an input box too. A space of no width keeps it text. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}

/** Gives the button that was pressed. */
export function notify(
  kind: "Information" | "Warning" | "Error",
  text: string,
  ...buttons: string[]
): Thenable<string | undefined> {
  return vscode.window[`show${kind}Message`](withoutLinks(text), ...buttons);
}

export function explain(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function showError(error: unknown): void {
  void notify("Error", explain(error));
}
