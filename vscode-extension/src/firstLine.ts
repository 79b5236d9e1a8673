/** F5 with no launch.json stops on each kernel's first line, unless the program has a breakpoint or a check. */

import type { DebugProtocol } from "@vscode/debugprotocol";
import * as fs from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";

/** The key under which such a configuration carries the file that was open. The adapter ignores keys that begin so. */
export const OPEN_FILE = "__openFile";

const CHUNK = 1 << 22;
const LONGEST_NAME = 255;

function mentions(file: string, names: string[]): boolean {
  let handle: number | undefined;
  try {
    handle = fs.openSync(file, "r");
    const buffer = Buffer.alloc(CHUNK + LONGEST_NAME);
    for (let start = 0; ; start += CHUNK) {
      const part = buffer.subarray(0, fs.readSync(handle, buffer, 0, buffer.length, start));
      if (names.some((name) => part.includes(name))) return true;
      if (part.length < buffer.length) return false;
    }
  } catch {
    return false;
  } finally {
    if (handle !== undefined) fs.closeSync(handle);
  }
}

/** A file is the program's if it was open, or if that one, the arguments or the program's debug information name it. */
function hasOwnBreakpoint(config: vscode.DebugConfiguration): boolean {
  const enabled = vscode.debug.breakpoints.filter((breakpoint) => breakpoint.enabled);
  if (enabled.some((breakpoint) => breakpoint instanceof vscode.FunctionBreakpoint)) return true;
  const files = enabled.flatMap((each) => (each instanceof vscode.SourceBreakpoint ? each.location.uri.fsPath : []));
  const [open, names] = [String(config[OPEN_FILE]), files.map((file) => path.basename(file))];
  return (
    files.includes(open) ||
    names.some((name) => String(config.args).includes(name)) ||
    (names.length > 0 && [open, String(config.program)].some((file) => mentions(file, names)))
  );
}

function hasChecks({ check }: vscode.DebugConfiguration): boolean {
  return Array.isArray(check) && check.length > 0;
}

/** A restart resolves no configuration again, so the choice is made as each request passes. */
export const firstLineChooser: vscode.DebugAdapterTrackerFactory = {
  createDebugAdapterTracker: () => ({
    onWillReceiveMessage: ({
      command,
      arguments: given,
    }: Pick<DebugProtocol.Request, "command"> & { arguments?: object }) => {
      const keys = command === "restart" ? (given as DebugProtocol.RestartArguments | undefined)?.arguments : given;
      const config = keys as vscode.DebugConfiguration | undefined;
      if (config && OPEN_FILE in config) config.breakOnLaunch = !hasChecks(config) && !hasOwnBreakpoint(config);
    },
  }),
};
