/** F5 with no launch.json: works out from the open file what to run. */

import { execFile } from "node:child_process";
import * as fs from "node:fs/promises";
import * as os from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { configuredWords, findProgram, isIndirect } from "./adapter";
import { pickChecks } from "./checkPicker";
import { OPEN_FILE } from "./firstLine";
import { TYPE } from "./focus";
import { notify, withoutLinks } from "./notices";

const COMPILERS: Record<string, [string, ...string[]] | undefined> = {
  ".cu": ["nvcc", "-g", "-G"],
  ".hip": ["hipcc", "-g", "-O0"],
};
const MAX_ENTRIES = 20_000;

interface Choice extends vscode.QuickPickItem {
  program: () => Promise<string | undefined>;
}

export async function configurationForOpenFile(
  folder: vscode.WorkspaceFolder | undefined,
  context: vscode.ExtensionContext,
): Promise<vscode.DebugConfiguration | undefined> {
  const memory = context.workspaceState;
  const document = vscode.window.activeTextEditor?.document;
  const file = document?.uri.fsPath ?? "";
  const root = folder?.uri.fsPath ?? (file ? path.dirname(file) : os.homedir());
  const isRemote = isIndirect(configuredWords(folder));
  const config = {
    type: TYPE,
    request: "launch",
    name: path.basename(file) || "GPU kernels",
    [OPEN_FILE]: file,
  };
  if (document?.languageId === "python") {
    const python = isRemote ? "python3" : await interpreter(root);
    return { ...config, program: python, args: [path.basename(file)], cwd: path.dirname(file) };
  }
  const program = await chooseProgram(root, file, context);
  if (!program) return undefined;
  const args = await vscode.window.showInputBox({
    title: `Arguments for ${path.basename(program)}`,
    prompt: `It runs in ${withoutLinks(vscode.workspace.asRelativePath(path.dirname(program)))}. Leave this empty for none.`,
    value: memory.get<string>(`args ${program}`),
    ignoreFocusOut: true,
  });
  if (args === undefined) return undefined;
  await memory.update("program", program);
  await memory.update(`args ${program}`, args);
  const check = memory.get<string[]>("checks", []);
  // Without the key, that of `launchDefaults` holds.
  return {
    ...config,
    name: path.basename(program),
    program,
    args,
    cwd: path.dirname(program),
    ...(check.length ? { check } : {}),
  };
}

/** The real interpreter: a debugger can't start a version manager's shim. */
async function interpreter(root: string): Promise<string> {
  const python = findProgram(".venv/bin/python", root) ?? "python3";
  const { stdout } = await promisify(execFile)(python, ["-c", "import sys; print(sys.executable)"], { cwd: root });
  return stdout.trim();
}

async function chooseProgram(
  root: string,
  file: string,
  context: vscode.ExtensionContext,
): Promise<string | undefined> {
  const memory = context.workspaceState;
  const [last, checks] = [memory.get<string>("program"), memory.get<string[]>("checks", [])];
  const built = (await executablesUnder(root)).sort((a, b) => Number(b === last) - Number(a === last));
  const choices: Choice[] = built.map((program) => ({
    label: path.relative(root, program),
    program: () => Promise.resolve(program),
  }));
  const [name, ...flags] = COMPILERS[path.extname(file)] ?? [];
  const compiler = name && findProgram(name, root);
  if (compiler) {
    const label = `$(tools) Build ${path.basename(file)}`;
    choices.push({ label, description: [name, ...flags].join(" "), program: () => build(compiler, flags, file) });
  }
  choices.push({
    label: "$(folder-opened) Browse…",
    program: async () => (await vscode.window.showOpenDialog({ title: "The program to debug" }))?.[0]?.fsPath,
  });
  // It stays in sight under any number of programs only if it is near the top.
  choices.splice(1, 0, {
    label: `$(beaker) Checks: ${checks.join(", ") || "none"}`,
    description: "stop at overruns, races and the like",
    program: async () => {
      await memory.update("checks", await pickChecks(context.extension.packageJSON, checks));
      return chooseProgram(root, file, context);
    },
  });
  const options = {
    title: "Which program runs this kernel?",
    placeHolder: "It should be built with debug information",
    ignoreFocusOut: true,
  };
  return (await vscode.window.showQuickPick(choices, options))?.program();
}

/** The newest first. A huge tree is searched in part, from the top. */
async function executablesUnder(root: string): Promise<string[]> {
  const found: { file: string; time: number }[] = [];
  const folders = [root];
  let entries = 0;
  for (const folder of folders) {
    const listed = entries < MAX_ENTRIES ? await fs.readdir(folder, { withFileTypes: true }).catch(() => []) : [];
    entries += listed.length;
    for (const entry of listed.filter(({ name }) => !/^(\.|node_modules$|CMakeFiles$|venv$)/.test(name))) {
      const file = path.join(folder, entry.name);
      if (entry.isDirectory()) folders.push(file);
      const time = entry.isFile() && !/\.(so[.\d]*|o)$/.test(file) ? await builtAt(file).catch(() => 0) : 0;
      if (time) found.push({ file, time });
    }
  }
  return found.sort((a, b) => b.time - a.time).map(({ file }) => file);
}

/** 0 for anything but an executable ELF file. */
async function builtAt(file: string): Promise<number> {
  const { mode, mtimeMs } = await fs.stat(file);
  if (!(mode & 0o100)) return 0;
  const handle = await fs.open(file);
  const { buffer } = await handle.read(Buffer.alloc(4), 0, 4).finally(() => handle.close());
  return buffer.toString("latin1") === "\x7fELF" ? mtimeMs : 0;
}

async function build(compiler: string, flags: string[], file: string): Promise<string | undefined> {
  const program = `${file}.debug`;
  const command = new vscode.ProcessExecution(compiler, [...flags, file, "-o", program], { cwd: path.dirname(file) });
  const task = new vscode.Task(
    { type: "process" },
    vscode.TaskScope.Workspace,
    `Build ${path.basename(file)}`,
    TYPE,
    command,
  );
  const status = new Promise<number | undefined>((resolve) => {
    const listener = vscode.tasks.onDidEndTaskProcess((event) => {
      if (event.execution.task.name !== task.name) return;
      listener.dispose();
      resolve(event.exitCode);
    });
  });
  await vscode.tasks.executeTask(task);
  if ((await status) === 0) return program;
  void notify("Error", `${path.basename(file)} did not build. The terminal shows why.`);
  return undefined;
}
