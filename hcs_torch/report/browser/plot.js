// A Plot: its layers on axes, with lines and the names of the best points.
import { Axis } from "axis";
import { INK } from "colours";
import { formatted, hits, rowsIn, values } from "data";
import { shortened } from "dom";
import { draw, plain } from "figure";
import { LABEL_SIZE, placeLabels } from "labels";
import { fullTitle } from "save";
import { placesOf, tracesOf } from "traces";

const MOST_KEYS = 16; // entries in a key; beyond it, hovering tells the colours apart
const NAME_HEIGHT = 20; // pixels for each name on the y axis
const HEADROOM = 1.15; // for names above the highest points
const GAPS = [4, 16, 31, 46]; // pixels from a point to its name; past the first, a line joins them

function rules(lines, along, across) {
  return lines.map(([at, name]) => ({
    type: "line",
    ...{ [`${along}0`]: at, [`${along}1`]: at, [`${across}0`]: 0, [`${across}1`]: 1, [`${across}ref`]: "paper" },
    line: { width: 1, dash: "dot", color: INK },
    name: plain(name),
    showlegend: name !== "",
  }));
}

function fdrLine({ fdr_line: level, layers: [layer] }, place) {
  if (level === null) return [];
  const [fdr, y] = ["fdr", layer.y].map((name) => values(layer.rows, name));
  const passing = rowsIn(layer.rows, place).filter((row) => fdr[row] <= Math.fround(level));
  const lowest = passing.reduce((least, row) => Math.min(least, y[row]), Infinity);
  return passing.length ? [[lowest, `FDR ${formatted(100 * level)}%`]] : [];
}

/** The named points that are in view, in the order of their rows, at their places in pixels. */
function pointsInView(plot, layer, rows, axes) {
  const { xaxis, yaxis } = plot._fullLayout;
  const { x, y, customdata } = placesOf(layer, layer.x[0], rows, axes);
  const points = customdata.map((name, at) => ({
    name,
    text: shortened(name, 24),
    x: xaxis.d2p(x[at]),
    y: yaxis.d2p(y[at]),
  }));
  return points.filter((point) => point.x >= 0 && point.x <= xaxis._length && point.y >= 0 && point.y <= yaxis._length);
}

function annotations(plot, layer, place, axes, zoomed) {
  const [marks, { xaxis, yaxis }] = [hits(layer.rows), plot._fullLayout];
  const rows = rowsIn(layer.rows, place).filter((row) => !marks || marks[row] || zoomed);
  const placed = placeLabels(pointsInView(plot, layer, rows, axes), xaxis._length, yaxis._length, GAPS, layer.named);
  const style = {
    xref: "paper",
    yref: "paper",
    borderpad: 0,
    font: { size: LABEL_SIZE },
    arrowhead: 0,
    arrowwidth: 0.7,
    standoff: 2,
  };
  return placed.map(({ text, x, y, dx, dy, gap }) => ({
    ...style,
    text: plain(text),
    x: x / xaxis._length,
    y: 1 - y / yaxis._length,
    ax: dx,
    ay: dy,
    arrowcolor: gap > GAPS[0] ? "#5b6877" : "rgba(0,0,0,0)",
  }));
}

export function mountPlot(figure, spec, place) {
  const first = spec.layers[0];
  const axes = [
    new Axis(first.rows, first.x[0], spec.x_title, spec.log_x),
    new Axis(first.rows, first.y, spec.y_title, spec.log_y),
  ];
  const { traces, keys } = tracesOf(spec, place, axes);
  figure.classList.toggle(
    "webgl",
    traces.some(({ type }) => type === "scattergl"),
  );
  const usual = place.card === null ? 340 : 280;
  const height =
    spec.height ?? (axes[1].names ? Math.min(Math.max(120 + NAME_HEIGHT * axes[1].names.size, 240), 900) : usual);
  const shapes = [...rules(spec.x_lines, "x", "y"), ...rules([...spec.y_lines, ...fdrLine(spec, place)], "y", "x")];
  const layout = {
    xaxis: axes[0].finished(false, spec.wide ? 900 : 400),
    yaxis: axes[1].finished(true, height - 80, spec.wide ? 64 : 32),
    showlegend: keys <= MOST_KEYS,
    legend: { traceorder: "normal" },
    barmode: first.x.length > 1 ? "group" : "relative",
    shapes,
    height,
  };
  const named = spec.layers.find((layer) => layer.kind === "Points" && layer.name !== null);
  const labelled = spec.layers.find((layer) => layer.named && layer.name !== null);
  if (labelled && !spec.log_y && !axes[1].names) layout.yaxis.autorangeoptions = { include: HEADROOM * axes[1].most };
  let wasZoomed = false;
  draw(figure, fullTitle(spec.title, place), traces, layout, (plot, zoomed, reset) => {
    if (named && (zoomed || wasZoomed)) {
      const names = zoomed
        ? new Set(pointsInView(plot, named, rowsIn(named.rows, place), axes).map(({ name }) => name))
        : null;
      figure.dispatchEvent(
        new CustomEvent("zoomed", { bubbles: true, detail: { title: spec.title, by: named.name, names, reset } }),
      );
    }
    wasZoomed = zoomed;
    return labelled && Plotly.relayout(plot, { annotations: annotations(plot, labelled, place, axes, zoomed) });
  });
}
