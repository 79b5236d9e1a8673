import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { checkSetup } from "./adapter";
import { viewArray } from "./arrayView";
import { Focus, TYPE } from "./focus";
import { breakOnWorkItem, goToLane, laneStatus } from "./laneCommands";
import { laneCounts } from "./laneCounts";
import { LanesView } from "./lanesView";
import { earlyExitReporter, Launcher, openCore } from "./launch";
import { pickProcess } from "./processPicker";

/** The Lanes panel is there only while one of our sessions is. */
function trackSessions(): vscode.Disposable {
  const live = new Set<string>();
  const tell = () => vscode.commands.executeCommand("setContext", "gpu-dap.debugging", live.size > 0);
  return vscode.Disposable.from(
    vscode.debug.onDidStartDebugSession(({ type, id }) => {
      if (type === TYPE) live.add(id);
      void tell();
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => live.delete(id) && tell()),
  );
}

export function activate({ subscriptions, extensionUri, workspaceState }: vscode.ExtensionContext): void {
  const focus = new Focus();
  const launcher = new Launcher(workspaceState);
  const channel = vscode.window.createOutputChannel("gpu-dap");
  const commands = {
    openCore,
    pickProcess,
    checkSetup: () => checkSetup(channel),
    goToLane: () => goToLane(focus),
    breakOnWorkItem: (gutter?: { uri: vscode.Uri; lineNumber: number }) => breakOnWorkItem(focus, gutter),
    showLanes: () => vscode.commands.executeCommand("gpu-dap.lanes.focus"),
    viewArray: (menu?: { variable: DebugProtocol.Variable }) => viewArray(extensionUri, focus, menu?.variable),
  };
  subscriptions.push(
    focus,
    channel,
    trackSessions(),
    laneStatus(focus),
    laneCounts(focus),
    vscode.debug.registerDebugConfigurationProvider(TYPE, launcher),
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, launcher),
    vscode.debug.registerDebugAdapterTrackerFactory(TYPE, earlyExitReporter),
    vscode.window.registerWebviewViewProvider("gpu-dap.lanes", new LanesView(extensionUri, focus)),
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`${TYPE}.${name}`, run)),
  );
}
