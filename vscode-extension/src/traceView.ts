/** The trace view: asks the adapter, which holds the rows, for the page and the plot that `webview/trace.ts` draws. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { refresher, request, TYPE } from "./focus";
import { explain, notify, showError } from "./notices";
import { openPanel } from "./page";
import type { Plot, Trace, TraceMessage, TraceQuery, TraceState, TraceWish } from "./protocol";
import { breakAtRow } from "./tracePoints";
import { countOf } from "./words";

// A larger table is read again only when its rows have stopped coming, so that sorting doesn't slow the program.
const LIVE_ROWS = 200_000;
const QUIET_MS = 800;

export class TraceView implements vscode.Disposable {
  private panel?: vscode.WebviewPanel;
  private session?: vscode.DebugSession;
  private traces: Trace[] = [];
  private wish?: TraceWish;
  private plotted?: { key: string; plot: Plot };
  private sentPlot?: string;
  private quiet?: NodeJS.Timeout;
  private readonly refresh = refresher(
    () => this.load(),
    (state) => this.post(state),
  );
  private readonly subscriptions = vscode.Disposable.from(
    vscode.debug.onDidReceiveDebugSessionCustomEvent(({ session, event, body }) => {
      if (session.type === TYPE && event === "gpu/traces") this.take(session, (body as { traces: Trace[] }).traces);
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => {
      if (id !== this.session?.id) return;
      [this.session, this.traces] = [undefined, []];
      this.refresh();
    }),
  );

  constructor(private readonly extension: vscode.Uri) {}

  private take(session: vscode.DebugSession, traces: Trace[]): void {
    // Of two sessions that trace at once, the view stays with the first until the user turns to the other.
    if (this.session && ![this.session.id, vscode.debug.activeDebugSession?.id].includes(session.id)) return;
    const isNew = session.id !== this.session?.id || traces.at(-1)?.id !== this.traces.at(-1)?.id;
    [this.session, this.traces] = [session, traces];
    clearTimeout(this.quiet);
    if (isNew) this.show(true);
    if (isNew || traces.every(({ rows }) => rows < LIVE_ROWS)) {
      this.refresh();
    } else {
      this.post({ traces });
      this.quiet = setTimeout(this.refresh, QUIET_MS);
    }
  }

  show(preserveFocus = false): void {
    if (this.panel) {
      this.panel.reveal(undefined, preserveFocus);
      return;
    }
    const panel = openPanel(this.extension, "trace", "Trace", { preserveFocus, retainContextWhenHidden: true });
    this.panel = panel;
    const listener = panel.webview.onDidReceiveMessage((message: TraceMessage) => {
      this.heed(message).catch(showError);
    });
    panel.onDidDispose(() => {
      listener.dispose();
      this.panel = undefined;
    });
  }

  private async heed(message: TraceMessage): Promise<void> {
    if (message.kind === "ready") [this.wish, this.sentPlot] = [undefined, undefined];
    if (message.kind === "wish") this.wish = message.wish;
    if (message.kind === "wish" || message.kind === "ready") {
      this.refresh();
      return;
    }
    const trace = this.traces.find(({ id }) => id === this.wish?.query.trace);
    if (!this.session || !this.wish || !trace) return;
    if (message.kind === "break") await breakAtRow(this.session, trace, message.row);
    else await save(this.session, this.wish.query);
  }

  private async load(): Promise<TraceState> {
    const { session, traces, wish } = this;
    if (!session || !wish || !this.panel || !traces.some(({ id }) => id === wish.query.trace)) return { traces };
    const { query, start, count, plot } = wish;
    const state: TraceState = { traces, wish };
    try {
      state.page = await request(session, "gpu/traceRows", { ...query, start, count });
      if (plot) {
        const asked = { trace: query.trace, condition: query.condition, ...plot };
        const key = JSON.stringify([session.id, asked, state.page.total]);
        if (this.plotted?.key !== key) this.plotted = { key, plot: await request(session, "gpu/tracePlot", asked) };
        state.plotted = this.plotted;
      }
    } catch (error) {
      state.notice = explain(error);
    }
    return state;
  }

  private post(state: TraceState): void {
    // A plot is far larger than a page, and scrolling doesn't change it.
    const isKnown = state.plotted && state.plotted.key === this.sentPlot;
    if (state.page) this.sentPlot = state.plotted?.key;
    void this.panel?.webview.postMessage(isKnown ? { ...state, plotted: { key: state.plotted?.key } } : state);
  }

  dispose(): void {
    clearTimeout(this.quiet);
    this.subscriptions.dispose();
    this.panel?.dispose();
  }
}

/** The adapter overwrites nothing, and the dialog has asked. The old file comes back unless another has its place. */
async function replacing<Result>(file: vscode.Uri, write: () => Promise<Result>): Promise<Result> {
  const { fs } = vscode.workspace;
  const aside = file.with({ path: `${file.path}.${randomUUID()}` });
  const isAside = await fs.rename(file, aside).then(
    () => true,
    () => false,
  );
  try {
    return await write();
  } finally {
    const isReplaced = await fs.stat(file).then(
      () => true,
      () => false,
    );
    if (isAside) await (isReplaced ? fs.delete(aside) : fs.rename(aside, file));
  }
}

async function save(session: vscode.DebugSession, query: TraceQuery): Promise<void> {
  const folder = session.workspaceFolder?.uri;
  const file = await vscode.window.showSaveDialog({
    title: "Save the rows",
    defaultUri: folder && vscode.Uri.joinPath(folder, "trace.csv"),
    filters: { CSV: ["csv"], "JSON Lines": ["jsonl"] },
  });
  if (!file) return;
  const { path, rows } = await replacing(file, () =>
    request(session, "gpu/exportTrace", { ...query, path: file.fsPath }),
  );
  void notify("Information", `Saved ${countOf(rows, "row")} as ${vscode.workspace.asRelativePath(path)}`);
}
