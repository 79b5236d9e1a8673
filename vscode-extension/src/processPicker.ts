/** `${command:pickProcess}`. The adapter makes the list, because it may be on another machine. */

import * as vscode from "vscode";
import { currentFolder, findAdapter, offerSetting, run, WORDS } from "./adapter";

interface Process {
  processId: number;
  command: string;
  runtime: string | null;
}

export async function pickProcess(config?: vscode.DebugConfiguration): Promise<string | undefined> {
  const command = findAdapter(currentFolder(), config?.[WORDS] as string[] | undefined);
  if (!command) return undefined;
  const request = JSON.stringify({ seq: 1, type: "request", command: "gpu/processes" });
  const { output, errors } = await run(command, [], `Content-Length: ${request.length}\r\n\r\n${request}`);
  const response = JSON.parse(output.split("\r\n\r\n")[1] ?? "{}") as { body?: { processes?: Process[] } };
  if (!response.body?.processes) {
    void offerSetting(`The adapter listed no processes. ${errors.slice(-300)}`);
    return undefined;
  }
  const choices = response.body.processes.map(({ processId, command, runtime }) => ({
    label: String(processId),
    description: runtime ?? "",
    detail: command,
  }));
  const options = { title: "Attach to a process", matchOnDescription: true, matchOnDetail: true, ignoreFocusOut: true };
  return (await vscode.window.showQuickPick(choices, options))?.label;
}
