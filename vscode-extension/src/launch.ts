/** Completes a debug configuration, and starts the adapter for it. */

import * as path from "node:path";
import * as vscode from "vscode";
import { configuredWords, currentFolder, findAdapter, isIndirect, offerSetting, WORDS } from "./adapter";
import { TYPE } from "./focus";
import { configurationForOpenFile } from "./quickStart";

/** cppdbg's way to a debugger on another machine. Here it leads to the whole adapter. */
interface PipeTransport {
  pipeProgram?: string;
  pipeArgs?: string[];
  debuggerPath?: string;
}

function takePipe(config: vscode.DebugConfiguration): string[] | undefined {
  const pipe = config.pipeTransport as PipeTransport | undefined;
  if (!pipe?.pipeProgram) return undefined;
  delete config.pipeTransport;
  config.debuggerPath ??= pipe.debuggerPath;
  const moves = Object.entries((config.sourceFileMap ?? {}) as Record<string, string | { editorPath: string }>);
  if (moves.length && !config.pathMappings) {
    config.pathMappings = Object.fromEntries(
      moves.map(([there, here]) => [there, typeof here === "string" ? here : here.editorPath]),
    );
    delete config.sourceFileMap;
  }
  const args = pipe.pipeArgs ?? [];
  const placed = args.some((word) => word.includes("${debuggerCommand}"));
  return [
    pipe.pipeProgram,
    ...(placed ? args.map((word) => word.replace("${debuggerCommand}", "gpu-dap")) : [...args, "gpu-dap"]),
  ];
}

/** F5 offers no choice where one other debugger claims the language, as Python's does, or with a launch.json. */
export async function debugFile(): Promise<void> {
  await vscode.debug.startDebugging(currentFolder(), { type: TYPE, name: "", request: "" });
}

export class Launcher implements vscode.DebugConfigurationProvider, vscode.DebugAdapterDescriptorFactory {
  constructor(private readonly context: vscode.ExtensionContext) {}

  provideDebugConfigurations(): vscode.DebugConfiguration[] {
    return [{ type: TYPE, request: "launch", name: "Debug GPU kernels", program: "${workspaceFolder}/app", args: [] }];
  }

  async resolveDebugConfiguration(folder: vscode.WorkspaceFolder | undefined, given: vscode.DebugConfiguration) {
    const own = given.request ? given : findAdapter(folder) && (await configurationForOpenFile(folder, this.context));
    if (!own) return undefined;
    const config = { ...vscode.workspace.getConfiguration(TYPE, folder).get<object>("launchDefaults"), ...own };
    config[WORDS] = takePipe(config) ?? configuredWords(folder);
    return config;
  }

  resolveDebugConfigurationWithSubstitutedVariables(
    folder: vscode.WorkspaceFolder | undefined,
    config: vscode.DebugConfiguration,
  ) {
    const words = config[WORDS] as string[];
    if (!findAdapter(folder, words)) return undefined;
    const root = folder?.uri.fsPath;
    const mappings = config.pathMappings as Record<string, string | null> | undefined;
    if (isIndirect(words) && !mappings) {
      // With no mapping the workspace is taken to be shared, as in a cluster, and nothing else is.
      config.pathMappings = root ? { [root]: root } : {};
    } else if (!mappings || Object.values(mappings).some((copy) => copy && root && !path.relative(copy, root))) {
      config.cwd ??= root;
    }
    return config;
  }

  createDebugAdapterDescriptor(session: vscode.DebugSession): vscode.DebugAdapterExecutable {
    const command = findAdapter(session.workspaceFolder, session.configuration[WORDS] as string[]);
    if (!command) throw new Error("The debug adapter was not found.");
    return new vscode.DebugAdapterExecutable(command.program, command.args, { cwd: command.cwd });
  }
}

/** VS Code drops what an adapter writes to standard error, so a refused ssh would end the session in silence. */
export const earlyExitReporter: vscode.DebugAdapterTrackerFactory = {
  createDebugAdapterTracker(session) {
    let answered = false;
    return {
      onDidSendMessage: () => (answered = true),
      onExit: (status) => {
        if (answered || !status) return;
        const command = (session.configuration[WORDS] as string[]).join(" ") || "gpu-dap";
        void offerSetting(
          `"${command}" ended with status ${status} before the adapter answered. "GPU: Check Set-Up" shows what it prints.`,
        );
      },
    };
  },
};
