/** What has been read of the group on the map. A click on another of its lanes needs none of it again. */

import { type Frame, request } from "./focus";
import type { Grid, Reading, Side } from "./protocol";

export class ShownGroup {
  private readonly readings = new Map<string, Reading[]>();

  private constructor(
    readonly grid: Grid,
    /** Of the fault, if it has several. */
    readonly sides: Side[],
  ) {}

  static async read({ session, threadId }: Frame): Promise<ShownGroup> {
    const grid = await request(session, "gpu/grid", { threadId });
    const { sides = [] } = grid.fault ? await request(session, "gpu/fault", {}) : {};
    return new ShownGroup(grid, sides.length > 1 ? sides : []);
  }

  has({ threadId }: Frame): boolean {
    return this.grid.lanes.some((lane) => lane.threadId === threadId);
  }

  forgetValues(): void {
    this.readings.clear();
  }

  /** They depend on the frame's function. Overloads share a name, so an address stands for it. */
  async valuesOf(expression: string, { session, threadId, frameId }: Frame): Promise<Reading[]> {
    const [top] = (await request(session, "stackTrace", { threadId, levels: 1 })).stackFrames;
    const place = top?.id === frameId ? [top.name, top.instructionPointerReference ?? frameId] : frameId;
    const key = JSON.stringify([expression, place]);
    const values =
      this.readings.get(key) ?? (await request(session, "gpu/across", { expression, frameId, scope: "group" })).values;
    this.readings.set(key, values);
    return values;
  }
}
