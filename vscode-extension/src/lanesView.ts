/** The Lanes view: asks the adapter for what `webview/lanes.ts` draws. */

import * as vscode from "vscode";
import { showSide } from "./faultSides";
import { type Focus, type Frame, type Halt, refresher, request, splitName } from "./focus";
import { explain } from "./notices";
import { loadPage } from "./page";
import type { Destination, LanesMessage, LanesState, Rank } from "./protocol";
import { ShownGroup } from "./shownGroup";

// A quicker answer needs no sign of waiting.
const LOADING_MS = 300;
// While these are the very objects that the page has, only the focus can have moved.
const DRAWN = ["grid", "readings", "ranks", "notice"] as const;

export class LanesView implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  private state: LanesState = { expression: "" };
  private expression = "";
  private surveyed?: { halt?: object; ranks: Rank[] };
  private read?: { halt?: object; edits?: number; group: ShownGroup };
  private readonly refresh = refresher(
    () => this.load(),
    (state) => this.show(state),
  );

  constructor(
    private readonly extension: vscode.Uri,
    private readonly focus: Focus,
  ) {}

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    loadPage(view.webview, this.extension, "lanes");
    const subscriptions = vscode.Disposable.from(
      this.focus.onDidChange(this.refresh),
      view.webview.onDidReceiveMessage((message: LanesMessage) => {
        if (message.kind === "ready") this.state = { expression: this.expression };
        if (message.kind === "colour") {
          this.expression = message.expression.trim();
          // The last reading may have been cancelled halfway.
          this.read?.group.forgetValues();
        }
        if (message.kind === "focus") void this.goTo(message);
        else if (message.kind === "side") void (this.focus.frame && showSide(this.focus.frame.session, message.side));
        else this.refresh();
      }),
    );
    view.onDidDispose(() => {
      subscriptions.dispose();
      this.view = undefined;
    });
  }

  private async load(): Promise<LanesState> {
    const { frame, halt, threadName } = this.focus;
    const state: LanesState = { expression: this.expression };
    if (!frame || !this.view?.visible)
      return { ...state, notice: "Lanes are shown while the program is stopped in a kernel." };
    const { session, threadId } = frame;
    const slow = setTimeout(() => this.post({ expression: this.expression, isLoading: true }), LOADING_MS);
    try {
      const [process] = splitName(threadName ?? "");
      if (process) {
        if (this.surveyed?.halt !== halt) this.surveyed = { halt, ...(await request(session, "gpu/ranks", {})) };
        Object.assign(state, { ranks: this.surveyed?.ranks, focusedRank: process });
      }
      const group = await this.groupOf(frame, halt);
      Object.assign(state, { grid: group.grid, sides: group.sides, focusedThread: threadId });
      if (state.expression) state.readings = await group.valuesOf(state.expression, frame);
    } catch (error) {
      state.notice = explain(error);
    }
    clearTimeout(slow);
    return state;
  }

  private async groupOf(frame: Frame, halt?: Halt): Promise<ShownGroup> {
    const [read, edits] = [this.read, halt?.edits];
    if (read && read.halt === halt && read.edits === edits && read.group.has(frame)) return read.group;
    this.read = { halt, edits, group: await ShownGroup.read(frame) };
    return this.read.group;
  }

  private show(state: LanesState): void {
    const { expression, focusedThread } = state;
    const isMove = state.grid && DRAWN.every((key) => state[key] === this.state[key]);
    this.state = state;
    this.post(isMove ? { expression, focusedThread, isMove } : state);
  }

  private post(state: LanesState): void {
    void this.view?.webview.postMessage(state);
  }

  private async goTo(destination: Destination): Promise<void> {
    const { frame } = this.focus;
    if (!frame) return;
    try {
      const threadId = this.state.grid?.lanes[0]?.threadId;
      await request(frame.session, "gpu/focus", { threadId, ...destination, reveal: true });
    } catch (error) {
      this.show({ ...this.state, notice: explain(error) });
    }
  }
}
