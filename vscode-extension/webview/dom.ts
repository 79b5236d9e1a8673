/** Builds elements. Text goes in as text nodes only. */

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function onEnter(input: HTMLInputElement, action: () => void): void {
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") action();
  });
}

/** Where a key leads from `index`, among `count` cells in rows of `columns`; undefined for any other key. */
export function moveByKey(key: string, index: number, columns: number, count: number): number | undefined {
  const moves: Record<string, number | undefined> = {
    ArrowLeft: index - 1,
    ArrowRight: index + 1,
    ArrowUp: index - columns,
    ArrowDown: index + columns,
    Home: 0,
    End: count - 1,
  };
  const next = moves[key];
  return next !== undefined && (next < 0 || next >= count) ? index : next;
}

export function formatNumber(value: number): string {
  return String(Number.isSafeInteger(value) ? value : Number(value.toPrecision(7)));
}

const GAP_MS = 400;

/** A step leaves a view with nothing to show for a moment. Such a state waits, so that the view doesn't flicker. */
export function onState<State>(isEmpty: (state: State) => boolean, show: (state: State) => void): void {
  let waiting: number | undefined;
  window.addEventListener("message", ({ data }: MessageEvent<State>) => {
    clearTimeout(waiting);
    if (isEmpty(data)) waiting = setTimeout(() => show(data), GAP_MS);
    else show(data);
  });
}
