/** The array view: asks the adapter, at each stop, for what `webview/array.ts` draws. */

import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { type Focus, refresher, request } from "./focus";
import { explain } from "./notices";
import { openPanel } from "./page";
import type { ArrayMessage, ArrayQuery, ArrayState } from "./protocol";

// The most that the adapter sends. Its statistics always cover the whole array.
const MAX_VALUES = 1 << 18;

async function ask(variable?: DebugProtocol.Variable): Promise<ArrayQuery | undefined> {
  const expression =
    variable?.evaluateName ??
    variable?.name ??
    (await vscode.window.showInputBox({
      title: "View as array",
      prompt: "An array, or a pointer and a count such as data,1024",
    }));
  if (!expression) return undefined;
  if (!/\*[\w\s]*$/.test(variable?.type ?? "")) return { expression };
  const count = await vscode.window.showInputBox({
    title: `How many elements does ${expression} point to?`,
    prompt: "A number, or an expression such as width * height",
  });
  if (!count?.trim()) return undefined;
  return /^\s*[1-9]\d{0,14}\s*$/.test(count)
    ? { expression, count: Number(count) }
    : { expression: `${expression},${count.trim()}` };
}

async function load(focus: Focus, query: ArrayQuery): Promise<ArrayState> {
  const { frame, threadName } = focus;
  if (!frame) return { ...query, notice: "The array is shown while the program is stopped." };
  try {
    const array = await request(frame.session, "gpu/array", { ...query, frameId: frame.frameId, values: MAX_VALUES });
    return { ...query, array, thread: threadName };
  } catch (error) {
    return { ...query, notice: explain(error) };
  }
}

export async function viewArray(extension: vscode.Uri, focus: Focus, variable?: DebugProtocol.Variable): Promise<void> {
  const first = await ask(variable);
  if (!first) return;
  let query = first;
  let isOpen = true;
  const panel = openPanel(extension, "array", query.expression);
  const refresh = refresher(
    () => load(focus, query),
    (state) => {
      if (isOpen) void panel.webview.postMessage(state);
    },
  );
  const subscriptions = vscode.Disposable.from(
    focus.onDidChange(() => {
      if (panel.visible) refresh();
    }),
    panel.webview.onDidReceiveMessage((message: ArrayMessage) => {
      if (message.kind === "query") query = { expression: message.expression, count: message.count };
      panel.title = query.expression;
      refresh();
    }),
  );
  panel.onDidDispose(() => {
    isOpen = false;
    subscriptions.dispose();
  });
}
