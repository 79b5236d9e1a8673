/** Follows the frame that the user has selected, for every part of the extension that shows something of it. */

import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import type { Requests } from "./protocol";

export const TYPE = "gpu-dap";

export async function request<Command extends keyof Requests>(
  session: vscode.DebugSession,
  command: Command,
  args: Requests[Command][0],
): Promise<Requests[Command][1]> {
  return (await session.customRequest(command, args)) as Requests[Command][1];
}

export function explain(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const RESUMING = new Set(["continue", "next", "stepIn", "stepOut", "restart"]);

interface SessionState {
  threads: DebugProtocol.Thread[];
  /** A new object each time the program halts, and none while it runs. A move of the focus is no new halt. */
  halt?: object;
}

export class Focus implements vscode.DebugAdapterTrackerFactory, vscode.Disposable {
  private readonly sessions = new WeakMap<vscode.DebugSession, SessionState>();
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly subscriptions = vscode.Disposable.from(
    this.changed,
    vscode.debug.registerDebugAdapterTrackerFactory(TYPE, this),
    vscode.debug.onDidChangeActiveStackItem(() => this.select()),
    vscode.debug.onDidTerminateDebugSession(() => this.changed.fire()),
  );
  private selected?: { frame: vscode.DebugStackFrame; halt?: object };
  readonly onDidChange = this.changed.event;

  /** None while the program runs, when VS Code still holds a frame of the last halt. */
  get frame(): vscode.DebugStackFrame | undefined {
    return this.halt && this.selected?.halt === this.halt ? this.selected.frame : undefined;
  }

  get halt(): object | undefined {
    return this.state?.halt;
  }

  get threads(): DebugProtocol.Thread[] {
    return this.state?.threads ?? [];
  }

  get threadName(): string | undefined {
    return this.threads.find((thread) => thread.id === this.frame?.threadId)?.name;
  }

  private get state(): SessionState | undefined {
    return this.selected && this.sessions.get(this.selected.frame.session);
  }

  private select(): void {
    const item = vscode.debug.activeStackItem;
    const isOurs = item instanceof vscode.DebugStackFrame && item.session.type === TYPE;
    this.selected = isOurs ? { frame: item, halt: this.sessions.get(item.session)?.halt } : undefined;
    this.changed.fire();
  }

  createDebugAdapterTracker(session: vscode.DebugSession): vscode.DebugAdapterTracker {
    const state: SessionState = { threads: [] };
    this.sessions.set(session, state);
    const leaveHalt = () => {
      state.halt = undefined;
      this.changed.fire();
    };
    return {
      onWillStopSession: leaveHalt,
      onDidSendMessage: (message: Partial<DebugProtocol.Event & DebugProtocol.Response>) => {
        const done = message.success ? message.command : undefined;
        if (done === "threads") {
          state.threads = (message as DebugProtocol.ThreadsResponse).body.threads;
        } else if (message.event === "stopped") {
          const isMove = (message as DebugProtocol.StoppedEvent).body.reason === "goto";
          state.halt = isMove ? (state.halt ?? {}) : {};
        } else if (RESUMING.has(done ?? "") || message.event === "continued" || message.event === "terminated") {
          leaveHalt();
        } else if (message.event === "invalidated") {
          this.changed.fire();
        }
      },
    };
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}

/** Runs `load` one at a time, so that quick steps queue no work, and shows only a result that is still wanted. */
export function refresher<Result>(load: () => Promise<Result>, show: (result: Result) => void): () => void {
  let asked = 0;
  let busy = false;
  async function run(): Promise<void> {
    busy = true;
    try {
      for (let served = 0; served !== asked;) {
        served = asked;
        const result = await load();
        if (served === asked) show(result);
      }
    } finally {
      busy = false;
    }
  }
  return () => {
    asked++;
    if (!busy) void run();
  };
}
