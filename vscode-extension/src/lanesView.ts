/** The Lanes view: asks the adapter for what `webview/lanes.ts` draws. */

import * as vscode from "vscode";
import { showSide } from "./faultSides";
import { type Focus, refresher, request, splitName } from "./focus";
import { explain } from "./notices";
import { loadPage } from "./page";
import type { Destination, LanesMessage, LanesState, Rank } from "./protocol";

// A quicker answer needs no sign of waiting.
const LOADING_MS = 300;

export class LanesView implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  private state: LanesState = { expression: "" };
  private expression = "";
  private surveyed?: { halt?: object; ranks: Rank[] };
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
        if (message.kind === "colour") this.expression = message.expression.trim();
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
    const { session, threadId, frameId } = frame;
    const slow = setTimeout(() => this.show({ ...this.state, notice: undefined, isLoading: true }), LOADING_MS);
    try {
      const [process] = splitName(threadName ?? "");
      if (process) {
        if (this.surveyed?.halt !== halt) this.surveyed = { halt, ...(await request(session, "gpu/ranks", {})) };
        Object.assign(state, { ranks: this.surveyed?.ranks, focusedRank: process });
      }
      state.grid = await request(session, "gpu/grid", { threadId });
      state.focusedThread = threadId;
      const { sides = [] } = state.grid.fault ? await request(session, "gpu/fault", {}) : {};
      if (sides.length > 1) state.sides = sides;
      if (state.expression) {
        state.readings = (
          await request(session, "gpu/across", { expression: state.expression, frameId, scope: "group" })
        ).values;
      }
    } catch (error) {
      state.notice = explain(error);
    }
    clearTimeout(slow);
    return state;
  }

  private show(state: LanesState): void {
    this.state = state;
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
