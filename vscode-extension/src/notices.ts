/** Notifications. Their text may be the program's, so none of it becomes a link. */

import * as vscode from "vscode";

/** Gives the button that was pressed. */
export function notify(
  kind: "Information" | "Warning" | "Error",
  text: string,
  ...buttons: string[]
): Thenable<string | undefined> {
  // VS Code would make `[label](command:…)` run that command. A space of no width keeps it text.
  return vscode.window[`show${kind}Message`](text.replaceAll("](", "]\u200b("), ...buttons);
}

export function explain(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function showError(error: unknown): void {
  void notify("Error", explain(error));
}
