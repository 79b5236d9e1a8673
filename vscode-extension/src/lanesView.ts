/** The Lanes view: asks the adapter for what `webview/lanes.ts` draws. */

import * as vscode from "vscode";
import { explain, type Focus, refresher, request } from "./focus";
import { loadPage } from "./page";
import type { LanesMessage, LanesState, Vector } from "./protocol";

const OPENING_MS = 2000;

export class LanesView implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  private state: LanesState = { expression: "" };
  private expression = "";
  /** The lane that the map has asked for, until VS Code has selected it. */
  private awaited?: number;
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
        if (message.kind === "focus") void this.goTo(message.group, message.local);
        else this.refresh();
      }),
    );
    view.onDidDispose(() => {
      subscriptions.dispose();
      this.view = undefined;
    });
  }

  private async load(): Promise<LanesState> {
    const { frame } = this.focus;
    const state: LanesState = { expression: this.expression };
    if (!frame || !this.view?.visible)
      return { ...state, notice: "Lanes are shown while the program is stopped in a kernel." };
    const { session, threadId, frameId } = frame;
    try {
      state.grid = await request(session, "gpu/grid", { threadId });
      state.focusedThread = threadId;
      if (state.expression) {
        state.readings = (
          await request(session, "gpu/across", { expression: state.expression, frameId, scope: "group" })
        ).values;
      }
    } catch (error) {
      state.notice = explain(error);
    }
    return state;
  }

  private show(state: LanesState): void {
    this.state = state;
    void this.view?.webview.postMessage(state);
    if (this.awaited && this.awaited === state.focusedThread) {
      // VS Code gives the keyboard to the editor at every stop.
      this.awaited = undefined;
      this.keepKeyboard();
    }
  }

  /** The editor may open the lane's line only after the map has been redrawn. */
  private keepKeyboard(): void {
    this.view?.show();
    const { Keyboard, Mouse } = vscode.TextEditorSelectionChangeKind;
    const opening = vscode.window.onDidChangeTextEditorSelection(({ kind }) => {
      if (kind === Keyboard || kind === Mouse) opening.dispose();
      else this.view?.show();
    });
    setTimeout(() => void opening.dispose(), OPENING_MS);
  }

  private async goTo(group: Vector, local: Vector): Promise<void> {
    const { frame } = this.focus;
    if (!frame) return;
    try {
      const threadId = this.state.grid?.lanes[0]?.threadId;
      this.awaited = (await request(frame.session, "gpu/focus", { threadId, group, local, reveal: true })).threadId;
    } catch (error) {
      this.show({ ...this.state, notice: explain(error) });
    }
  }
}
