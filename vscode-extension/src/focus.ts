/** Follows the frame that the user has selected, for every part of the extension that shows something of it. */

import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { showError } from "./notices";
import type { Requests } from "./protocol";

export const TYPE = "gpu-dap";

export async function request<Command extends keyof Requests>(
  session: vscode.DebugSession,
  command: Command,
  args: Requests[Command][0],
): Promise<Requests[Command][1]> {
  return (await session.customRequest(command, args)) as Requests[Command][1];
}

/** A refusal is shown to the user. */
export async function consoleCommand(
  session: vscode.DebugSession,
  expression: string,
  frameId?: number,
): Promise<void> {
  await request(session, "evaluate", { expression, frameId, context: "repl" }).catch(showError);
}

/** A thread's name begins with that of its process, if there are several. */
export function splitName(name: string): [process: string, own: string] {
  const process = /^(rank \d+ )?(pid \d+ )?/.exec(name)?.[0] ?? "";
  return [process.trim(), name.slice(process.length)];
}

export function isHostThread(name: string): boolean {
  return /^host \d/.test(splitName(name)[1]);
}

export interface Frame {
  session: vscode.DebugSession;
  threadId: number;
  frameId: number;
}

const RESUMING = new Set(["continue", "next", "stepIn", "stepOut", "restart"]);

export interface Halt {
  isFault: boolean;
  /** How often the user has changed the program at this halt. */
  edits: number;
}

interface SessionState {
  threads: DebugProtocol.Thread[];
  /** A new object each time the program halts, and none while it runs. A move of the focus is no new halt. */
  halt?: Halt;
  /** Whether VS Code has selected a frame since the last `stopped` event. From then on, it is the user who selects. */
  isSettled?: boolean;
}

/** VS Code selects no frame for a thread whose stack it has yet to read, or whose frames have no source. */
async function frameOfRow(
  { session, threadId }: Omit<Frame, "frameId">,
  isClicked: boolean,
): Promise<Frame | undefined> {
  const [top] = (await request(session, "stackTrace", { threadId, levels: 1 })).stackFrames;
  // This brings the variables and the editor along.
  if (isClicked) await request(session, "gpu/focus", { threadId, reveal: true });
  return top && { session, threadId, frameId: top.id };
}

export class Focus implements vscode.DebugAdapterTrackerFactory, vscode.Disposable {
  private readonly sessions = new WeakMap<vscode.DebugSession, SessionState>();
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly subscriptions = vscode.Disposable.from(
    this.changed,
    vscode.debug.registerDebugAdapterTrackerFactory(TYPE, this),
    vscode.debug.onDidChangeActiveStackItem(() => void this.select()),
    vscode.debug.onDidTerminateDebugSession(() => this.changed.fire()),
  );
  private readonly left = new WeakSet();
  private selected?: { frame: Frame; halt?: object };
  readonly onDidChange = this.changed.event;

  /** None while the program runs, when VS Code still holds a frame of the last halt. */
  get frame(): Frame | undefined {
    return this.halt && this.selected?.halt === this.halt ? this.selected.frame : undefined;
  }

  get halt(): Halt | undefined {
    return this.state?.halt;
  }

  /** Whether what was read at a halt is still the thing to show. Between two frames, none is selected for a moment. */
  isAt(halt?: object): boolean {
    return halt !== undefined && !this.left.has(halt) && (this.halt ?? halt) === halt;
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

  private async select(): Promise<void> {
    const item = vscode.debug.activeStackItem;
    const state = item && this.sessions.get(item.session);
    const halt = state?.halt;
    let frame: Frame | undefined;
    if (state && item instanceof vscode.DebugStackFrame) {
      frame = item;
      state.isSettled = true;
    } else if (item && halt) {
      frame = await frameOfRow(item, state.isSettled ?? false).catch(() => undefined);
      if (item !== vscode.debug.activeStackItem) return;
    }
    this.selected = frame && { frame, halt };
    this.changed.fire();
  }

  createDebugAdapterTracker(session: vscode.DebugSession): vscode.DebugAdapterTracker {
    const state: SessionState = { threads: [] };
    this.sessions.set(session, state);
    const leaveHalt = () => {
      if (state.halt) this.left.add(state.halt);
      state.halt = undefined;
      this.changed.fire();
    };
    return {
      onWillStopSession: leaveHalt,
      onDidSendMessage: (message: Partial<DebugProtocol.Event & DebugProtocol.Response>) => {
        const done = message.success ? message.command : undefined;
        if (done === "initialize") {
          // VS Code would read a stack's callers 420 ms late, and might then take the focus back from a newer stop.
          delete (message as DebugProtocol.InitializeResponse).body?.supportsDelayedStackTraceLoading;
        } else if (done === "threads") {
          state.threads = (message as DebugProtocol.ThreadsResponse).body.threads;
        } else if (message.event === "stopped") {
          const { reason } = (message as DebugProtocol.StoppedEvent).body;
          state.halt = (reason === "goto" ? state.halt : undefined) ?? { isFault: reason === "exception", edits: 0 };
          state.isSettled = false;
        } else if (RESUMING.has(done ?? "") || message.event === "continued" || message.event === "terminated") {
          leaveHalt();
        } else if (message.event === "invalidated") {
          if (state.halt) state.halt.edits++;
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
