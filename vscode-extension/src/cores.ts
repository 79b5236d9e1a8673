/** Opening a core file, and finding the sources of one from another machine. */

import type { DebugProtocol } from "@vscode/debugprotocol";
import * as path from "node:path";
import * as vscode from "vscode";
import { currentFolder } from "./adapter";
import { consoleCommand, TYPE } from "./focus";
import { notify } from "./notices";

export async function openCore(chosen?: vscode.Uri): Promise<void> {
  const folder = (chosen && vscode.workspace.getWorkspaceFolder(chosen)) ?? currentFolder();
  const core =
    chosen ?? (await vscode.window.showOpenDialog({ title: "Open GPU Core File", defaultUri: folder?.uri }))?.[0];
  if (!core) return;
  await vscode.debug.startDebugging(folder, {
    type: TYPE,
    request: "launch",
    name: path.basename(core.fsPath),
    coreDumpPath: core.fsPath,
  });
}

const MAX_SESSIONS = 32;

/** VS Code stays with a session that is stopped, as a core always is. Only its consoles' command chooses another. */
export async function bringCoreToFront(session: vscode.DebugSession): Promise<void> {
  if (session.type !== TYPE || !session.configuration.coreDumpPath) return;
  for (let turns = 0; turns < MAX_SESSIONS; turns++) {
    if ((vscode.debug.activeDebugSession ?? session).id === session.id) return;
    await vscode.commands.executeCommand("workbench.action.debug.nextConsole");
  }
}

async function offerToLocate(session: vscode.DebugSession, name: string): Promise<void> {
  if (!(await notify("Warning", `The source file ${name} was not found.`, "Locate File…"))) return;
  const options = { title: `Locate ${name}`, defaultUri: session.workspaceFolder?.uri };
  const [file] = (await vscode.window.showOpenDialog(options)) ?? [];
  if (file) await consoleCommand(session, `/source ${file.fsPath}`);
}

export const sourceLocator: vscode.DebugAdapterTrackerFactory = {
  createDebugAdapterTracker(session) {
    const offered = new Set<string | undefined>();
    return {
      onDidSendMessage: (message: Partial<DebugProtocol.Response>) => {
        if (!message.success || message.command !== "stackTrace") return;
        for (const { source } of (message as DebugProtocol.StackTraceResponse).body.stackFrames) {
          if (source?.origin !== "not found" || offered.has(source.path)) continue;
          offered.add(source.path);
          void offerToLocate(session, source.name ?? "");
        }
      },
    };
  },
};
