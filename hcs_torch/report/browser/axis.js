// A plot's axis: of numbers, or of names, which take the places 0, 1, 2 ... in the order of the rows.
import { column, shown, values } from "data";
import { shortened } from "dom";
import { plain } from "figure";

const NAME_ROOM = 15; // pixels, below which names show only on hover

export class Axis {
  constructor(table, name, title, log) {
    const about = column(table, name);
    this.names = about.type === "number" ? null : new Map();
    this.log = log;
    [this.least, this.most] = [Infinity, 0]; // of the positive numbers
    this.layout = { title: { text: plain(title ?? (this.names ? "" : about.heading)) } };
    if (about.percent) this.layout.tickformat = "~%";
  }

  /** Make room for these rows. */
  include(table, name, rows) {
    const all = values(table, name);
    for (const row of rows) {
      if (this.names) this.names.set(shown(table, name, row), this.place(table, name, row) ?? this.names.size);
      else if (all[row] > 0) [this.least, this.most] = [Math.min(this.least, all[row]), Math.max(this.most, all[row])];
    }
  }

  place(table, name, row) {
    return this.names ? this.names.get(shown(table, name, row)) : values(table, name)[row];
  }

  /** Its plotly layout, given its ``room`` in pixels and the ``longest`` name to show whole. */
  finished(downwards, room, longest = 32) {
    if (this.log) {
      const decades = Math.log10(this.most / this.least);
      return { tickformat: "~g", ...this.layout, type: "log", dtick: decades < 2 ? "D2" : Math.ceil(decades / 7) };
    }
    if (!this.names) return this.layout;
    const range = [-0.5, this.names.size - 0.5];
    const fits = this.names.size * NAME_ROOM <= room;
    return {
      ...this.layout,
      tickvals: [...this.names.values()],
      ticktext: [...this.names.keys()].map((name) => plain(shortened(name, longest))),
      showticklabels: fits,
      showgrid: fits && downwards,
      zeroline: false,
      range: downwards ? range.reverse() : range,
    };
  }
}
