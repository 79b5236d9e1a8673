/** Finds the command that starts the adapter, and runs it outside a debug session. */

import { spawn } from "node:child_process";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import { TYPE } from "./focus";
import { notify } from "./notices";
import type { Requests } from "./protocol";

export interface Command {
  program: string;
  args: string[];
  cwd: string;
}

const SETTING = "adapterCommand";
const LOCAL_STARTERS = /^(gpu-dap|python[\d.]*|env|uvx?|pipx|poetry|pixi|conda|(micro)?mamba)$/;

/** The key under which a configuration carries its adapter's command. The adapter ignores keys that begin so. */
export const WORDS = "__adapterCommand";

export function currentFolder(): vscode.WorkspaceFolder | undefined {
  const open = vscode.window.activeTextEditor?.document.uri;
  return (open && vscode.workspace.getWorkspaceFolder(open)) ?? vscode.workspace.workspaceFolders?.[0];
}

function isExecutable(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

export function findProgram(name: string, cwd: string): string | undefined {
  const onPath = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  const folders = path.basename(name) === name ? [...onPath, path.join(os.homedir(), ".local", "bin")] : [cwd];
  return folders
    .map((folder) =>
      path.resolve(
        folder,
        name.replace(/^~(?=\/)/, () => os.homedir()),
      ),
    )
    .flatMap((file) => [file, `${file}.exe`])
    .find(isExecutable);
}

function splitWords(text: string): string[] {
  const words = text.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}

/** VS Code itself leaves out the value of a workspace that isn't trusted: the manifest restricts this setting. */
export function configuredWords(folder: vscode.WorkspaceFolder | undefined): string[] {
  const setting = vscode.workspace.getConfiguration(TYPE, folder).get<string | string[]>(SETTING) ?? "";
  return typeof setting === "string" ? splitWords(setting) : setting.map(String);
}

/** Whether the words start the adapter through another program, and so perhaps on another machine. */
export function isIndirect(words: string[]): boolean {
  return words.length > 1 && !LOCAL_STARTERS.test(path.basename(words[0] ?? ""));
}

/** Without one, the user has been told how to install it. */
export function findAdapter(
  folder: vscode.WorkspaceFolder | undefined,
  words = configuredWords(folder),
): Command | undefined {
  const workspace = vscode.workspace.isTrusted ? folder?.uri.fsPath : undefined;
  const cwd = workspace ?? os.homedir();
  const [name, ...args] = words.map((word) =>
    workspace ? word.replaceAll("${workspaceFolder}", () => workspace) : word,
  );
  const program = name
    ? findProgram(name, cwd)
    : ((workspace && findProgram(".venv/bin/gpu-dap", workspace)) ?? findProgram("gpu-dap", cwd));
  if (program) return { program, args, cwd };
  void offerSetting(
    name
      ? `"${name}", which should start the debug adapter, was not found. Correct the setting ${TYPE}.${SETTING}.`
      : `gpu-dap was not found. Install it with "pipx install ." in a clone of gpu-dap, or say in the setting ${TYPE}.${SETTING} how to start it.`,
  );
  return undefined;
}

export async function offerSetting(problem: string): Promise<void> {
  if (await notify("Error", problem, "Open Setting")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", `${TYPE}.${SETTING}`);
  }
}

function run(command: Command, more: string[], input = ""): Thenable<{ output: string; errors: string }> {
  const options = { location: vscode.ProgressLocation.Notification, title: "Running gpu-dap…", cancellable: true };
  return vscode.window.withProgress(options, (_, cancellation) => {
    const child = spawn(command.program, [...command.args, ...more], { cwd: command.cwd });
    const result = { output: "", errors: "" };
    child.stdout.setEncoding("utf8").on("data", (text: string) => (result.output += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (result.errors += text));
    // A command that fails before it reads has said why on standard error.
    child.stdin.on("error", () => undefined).end(input);
    cancellation.onCancellationRequested(() => child.kill());
    return new Promise((resolve, reject) => child.on("error", reject).on("close", () => resolve(result)));
  });
}

/** One request to an adapter of its own. With no response, `errors` may say why. */
export async function askOnce<Name extends keyof Requests>(
  command: Command,
  name: Name,
  args: Requests[Name][0],
): Promise<{ body?: Requests[Name][1]; message?: string; errors: string }> {
  const request = JSON.stringify({ seq: 1, type: "request", command: name, arguments: args });
  const { output, errors } = await run(command, [], `Content-Length: ${Buffer.byteLength(request)}\r\n\r\n${request}`);
  return { ...(JSON.parse(output.split("\r\n\r\n")[1] ?? "{}") as object), errors };
}

export async function checkSetup(channel: vscode.OutputChannel): Promise<void> {
  const command = findAdapter(currentFolder());
  if (!command) return;
  const { output, errors } = await run(command, ["doctor"]);
  channel.replace(`${[command.program, ...command.args].join(" ")} doctor\n${output}${errors}`);
  channel.show();
}
