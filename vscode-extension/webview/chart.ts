/** Numbers on a canvas, as a heat map or as a plot. */

import { fraction, ramp, specialOf, SPECIALS } from "./colours";
import { formatNumber } from "./dom";

// A canvas can't be as tall as a long column of square cells.
const TALLEST = 8000;

export interface Series {
  /** Undefined where there is none. */
  values: (number | undefined)[];
  min: number;
  max: number;
}

export interface Chart {
  /** How many elements the up and down keys move by. */
  stride: number;
  indexAt(x: number, y: number): number;
  /** The left, top, width and height of an element's marker. */
  boxOf(index: number): [number, number, number, number];
}

function isFinite(value?: number): value is number {
  return Number.isFinite(value);
}

function themed(name: string): string {
  return getComputedStyle(document.body).getPropertyValue(name);
}

function prepare(canvas: HTMLCanvasElement, width: number, height: number): CanvasRenderingContext2D {
  [canvas.width, canvas.height] = [Math.ceil(width * devicePixelRatio), Math.ceil(height * devicePixelRatio)];
  [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${themed("--vscode-font-family")}`;
  pen.textBaseline = "middle";
  return pen;
}

/** Calls `draw` for each NaN and infinity, with its colour in the pen. */
function drawSpecials(
  pen: CanvasRenderingContext2D,
  values: Series["values"],
  draw: (index: number, name: string) => void,
): void {
  const colours = new Map(SPECIALS.map((special) => [special, themed(special.colour)]));
  values.forEach((value, index) => {
    const special = specialOf(value ?? 0);
    if (!special) return;
    pen.fillStyle = colours.get(special) ?? "";
    draw(index, special.name);
  });
}

export function heatMap(
  canvas: HTMLCanvasElement,
  { values, min, max }: Series,
  columns: number,
  room: number,
  tallest = TALLEST,
): Chart {
  const rows = Math.ceil(values.length / columns);
  const fit = Math.min(room / columns, 44);
  const width = fit < 2 ? fit : Math.floor(fit);
  const height = Math.min(Math.max(width, 1), tallest / rows);
  const pen = prepare(canvas, width * columns, height * rows);
  const corner = (index: number): [number, number] => [(index % columns) * width, Math.floor(index / columns) * height];
  const gap = Math.min(width, height) >= 8 ? 1 : 0;
  const shades = Array.from({ length: 256 }, (_, shade) => ramp(shade / 255));
  // Text may be squeezed a little to fit.
  const isLabelled =
    height >= 24 &&
    values.every((value) => !isFinite(value) || pen.measureText(formatNumber(value)).width < 1.2 * width);
  pen.textAlign = "center";
  values.forEach((value, index) => {
    if (!isFinite(value)) return;
    const [[x, y], position] = [corner(index), fraction(value, min, max)];
    pen.fillStyle = shades[Math.round(255 * position)] ?? "";
    // Between two pixels, the background would show through.
    pen.fillRect(Math.floor(x), Math.floor(y), Math.ceil(width - gap), Math.ceil(height - gap));
    if (isLabelled) {
      pen.fillStyle = position > 0.55 ? "black" : "white";
      pen.fillText(formatNumber(value), x + width / 2, y + height / 2, width - 4);
    }
  });
  // These come last and never shrink to nothing: one NaN in a large array is what the user looks for.
  drawSpecials(pen, values, (index, name) => {
    const [x, y] = corner(index);
    pen.fillRect(x, y, Math.max(width - gap, 3), Math.max(height - gap, 3));
    pen.fillStyle = "white";
    if (height >= 12) pen.fillText(name === "NaN" && width < 28 ? "×" : name, x + width / 2, y + height / 2);
  });
  return {
    stride: columns,
    indexAt: (x, y) => Math.floor(y / height) * columns + Math.min(Math.floor(x / width), columns - 1),
    boxOf: (index) => [...corner(index), width, height],
  };
}

export function plot(
  canvas: HTMLCanvasElement,
  { values, min, max }: Series,
  room: number,
  height = 294,
  ends = [0, values.length - 1],
): Chart {
  const [left, right, top, bottom] = [84, room - 8, 10, height - 24];
  const pen = prepare(canvas, room, height);
  const step = (right - left) / Math.max(values.length - 1, 1);
  const xOf = (index: number) => left + index * step;
  const yOf = (value: number) => bottom - (bottom - top) * (Number.isFinite(value) ? fraction(value, min, max) : 0.5);
  pen.fillStyle = themed("--vscode-charts-lines");
  pen.fillRect(left - 4, top, 1, bottom - top + 4);
  pen.fillRect(left - 4, bottom + 4, right - left + 4, 1);
  pen.fillStyle = themed("--vscode-descriptionForeground");
  pen.fillText(String(ends[0]), left, bottom + 15);
  pen.textAlign = "right";
  pen.fillText(String(ends[1]), right, bottom + 15);
  for (const value of [min, max]) pen.fillText(formatNumber(value), left - 10, yOf(value));

  pen.strokeStyle = pen.fillStyle = themed("--vscode-charts-blue");
  pen.beginPath();
  values.forEach((value, index) => {
    if (!isFinite(value)) return;
    const isJoined = Number.isFinite(values[index - 1]);
    if (isJoined) pen.lineTo(xOf(index), yOf(value));
    else pen.moveTo(xOf(index), yOf(value));
    if (step >= 6 || !isJoined) pen.fillRect(xOf(index) - 1.5, yOf(value) - 1.5, 3, 3);
  });
  pen.stroke();
  drawSpecials(pen, values, (index) => pen.fillRect(xOf(index) - 1, top, 2, bottom - top));
  return {
    stride: Math.ceil(values.length / 50),
    indexAt: (x) => Math.min(Math.max(Math.round((x - left) / step), 0), values.length - 1),
    boxOf: (index) => [xOf(index) - 4, yOf(values[index] ?? NaN) - 4, 8, 8],
  };
}
