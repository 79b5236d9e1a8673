/** A trace's column over the grid: a heat map, or a plot if its lanes lie in one line. */

import type { Plot, PlotAxis } from "../src/protocol";
import { heatMap, plot } from "./chart";
import { type Picture, seriesOf } from "./figure";

// A narrow grid is stretched to this.
const NARROWEST = 160;
const GLOBAL = /@global\s*\(([^()]*)\)/;

const idsIn = ({ first, last }: PlotAxis) => last - first + 1;
const cellsIn = (axis: PlotAxis) => Math.ceil(idsIn(axis) / axis.step);

/** The filter for a cell's lanes. On an axis that isn't drawn it keeps what the condition has. */
function filterOf({ axes }: Plot, index: number, condition: string): string {
  const given = GLOBAL.exec(condition)?.[1]?.split(",");
  const spans = [0, 1, 2].map((axis) => (given ? (given[axis]?.trim() ?? "0") : "*"));
  for (const axis of axes) {
    const first = axis.first + (index % cellsIn(axis)) * axis.step;
    const last = Math.min(first + axis.step - 1, axis.last);
    spans[axis.axis] = last > first ? `${first}..${last}` : String(first);
    index = Math.floor(index / cellsIn(axis));
  }
  return `@global(${spans.join(",")})`;
}

function narrowed(condition: string, filter: string): string {
  if (GLOBAL.test(condition)) return condition.replace(GLOBAL, filter);
  return /^(@|$)/.test(condition) ? `${filter} ${condition}`.trim() : `${filter} && ${condition}`;
}

export function pictureOf(sent: Plot, fold: string, condition: string, narrow: (condition: string) => void): Picture {
  const [across, down] = sent.axes;
  const series = seriesOf(sent);
  return {
    series,
    isPlot: !down,
    draw: (canvas, room) => {
      const height = Math.max(window.innerHeight / 3, 100);
      if (!down) return plot(canvas, series, room, height, [across.first, across.last]);
      const aspect = idsIn(across) / idsIn(down);
      const width = Math.min(room, Math.max(height * aspect, NARROWEST));
      return heatMap(canvas, series, cellsIn(across), width, Math.min(height, Math.max(width / aspect, NARROWEST)));
    },
    name: (index) => `${filterOf(sent, index, condition)}${sent.mostRows > 1 ? ` ${fold}` : ""}`,
    choose: (index) => {
      if (series.values[index] !== undefined) narrow(narrowed(condition, filterOf(sent, index, condition)));
    },
  };
}
