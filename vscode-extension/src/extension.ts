import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { checkSetup } from "./adapter";
import { viewArray } from "./arrayView";
import { bringCoreToFront, openCore, sourceLocator } from "./cores";
import { faultSides } from "./faultSides";
import { firstLineChooser } from "./firstLine";
import { Focus, TYPE } from "./focus";
import { breakOnWorkItem, goToLane, laneStatus } from "./laneCommands";
import { laneCounts } from "./laneCounts";
import { LanesView } from "./lanesView";
import { debugFile, earlyExitReporter, Launcher } from "./launch";
import type { Gutter } from "./lineBreakpoints";
import { pickProcess } from "./processPicker";
import { runToCursor, runToLine } from "./runToCursor";
import { shortLabels } from "./sidebar";
import { stacksView } from "./stacksView";
import { traceValues } from "./tracePoints";
import { TraceView } from "./traceView";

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

export function activate(context: vscode.ExtensionContext): void {
  const { subscriptions, extensionUri } = context;
  const focus = new Focus();
  const launcher = new Launcher(context);
  const traces = new TraceView(extensionUri);
  const channel = vscode.window.createOutputChannel("gpu-dap");
  const commands = {
    debugFile,
    openCore,
    pickProcess,
    checkSetup: () => checkSetup(channel),
    goToLane: () => goToLane(focus),
    breakOnWorkItem: (gutter?: Gutter) => breakOnWorkItem(focus, gutter),
    runToLine: (gutter?: Gutter) => runToLine(focus, gutter),
    traceValues,
    showTrace: () => traces.show(),
    showLanes: () => vscode.commands.executeCommand("gpu-dap.lanes.focus"),
    viewArray: (menu?: { variable: DebugProtocol.Variable }) => viewArray(extensionUri, focus, menu?.variable),
  };
  subscriptions.push(
    focus,
    channel,
    traces,
    trackSessions(),
    laneStatus(focus),
    laneCounts(focus),
    runToCursor(focus),
    faultSides(focus),
    stacksView(focus),
    vscode.debug.onDidStartDebugSession(bringCoreToFront),
    vscode.debug.registerDebugConfigurationProvider(TYPE, launcher),
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, launcher),
    // These come after the tracker of `focus`, which keeps the lanes' full names.
    ...[earlyExitReporter, firstLineChooser, sourceLocator, shortLabels].map((tracker) =>
      vscode.debug.registerDebugAdapterTrackerFactory(TYPE, tracker),
    ),
    vscode.window.registerWebviewViewProvider("gpu-dap.lanes", new LanesView(extensionUri, focus)),
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`${TYPE}.${name}`, run)),
  );
}
