// A Plot: layers of table rows, turned into a figure.
import { BLUE, coloursOf, GREY, INK, ORANGE, PALETTE } from "colours";
import { column, described, exact, formatted, hits, rowsIn, shown, values } from "data";
import { shortened, unique } from "dom";
import { draw, plain } from "figure";
import { LABEL_SIZE, placeLabels } from "labels";
import { fullTitle } from "save";

const MANY_POINTS = 2500; // in a trace, from which WebGL draws it
const MOST_KEYS = 16; // entries in a key; beyond it, hovering tells the colours apart
const NAME_HEIGHT = 20; // pixels for each name on the y axis
const MOST_WEBGL = 6; // figures, as browsers limit it
let webgl;

function hasWebgl() {
  if (document.querySelectorAll(".webgl").length >= MOST_WEBGL) return false;
  webgl ??= Boolean(document.createElement("canvas").getContext("webgl"));
  return webgl;
}

/** An axis of numbers, or of names, which take the places 0, 1, 2 ... in the order in which they come. */
class Axis {
  constructor(table, name, title, log) {
    const about = column(table, name);
    this.names = about.type === "number" ? null : new Map();
    this.layout = { title: { text: plain(title ?? (this.names ? "" : about.heading)) } };
    if (about.percent) this.layout.tickformat = "~%";
    if (log) Object.assign(this.layout, { type: "log", exponentformat: "power", dtick: 1 });
  }

  place(table, name, row) {
    if (!this.names) return values(table, name)[row];
    const text = shown(table, name, row);
    if (!this.names.has(text)) this.names.set(text, this.names.size);
    return this.names.get(text);
  }

  finished(downwards, room) {
    if (!this.names) return this.layout;
    const range = [-0.5, this.names.size - 0.5];
    const ticks = {
      tickvals: [...this.names.values()],
      ticktext: [...this.names.keys()].map((name) => plain(shortened(name, 32))),
    };
    const fits = this.names.size * 15 <= room;
    return {
      ...this.layout,
      ...ticks,
      showticklabels: fits,
      showgrid: fits && downwards,
      zeroline: false,
      range: downwards ? range.reverse() : range,
    };
  }
}

/** A layer's rows in groups of one colour and one entry in the key, from the back to the front. */
function colourGroups(layer, rows, given, tint) {
  const marks = hits(layer.rows);
  const [others, chosen] = marks ? [rows.filter((row) => !marks[row]), rows.filter((row) => marks[row])] : [[], rows];
  const groups = [{ name: "not a hit", colour: GREY, rows: others }];
  if (layer.colour === null)
    groups.push({
      name: layer.legend || (marks ? "hit" : ""),
      colour: layer.tint || (marks ? ORANGE : tint),
      rows: chosen,
    });
  else if (column(layer.rows, layer.colour).type === "number")
    groups.push({ name: "", colour: BLUE, scale: layer.colour, rows: chosen });
  else {
    const text = (row) => shown(layer.rows, layer.colour, row);
    layer.words ??= unique(Array.from({ length: layer.rows.length }, (_, row) => text(row))); // the same on every card
    const colours = coloursOf(layer.words.length > PALETTE.length ? unique(chosen.map(text)) : layer.words, given);
    const isFlag = column(layer.rows, layer.colour).type === "flag";
    const entry = (word) => (isFlag ? `${column(layer.rows, layer.colour).heading}: ${word}` : word || "none");
    const byWord = [...Map.groupBy(chosen, text)].sort(([a], [b]) => (b === "") - (a === ""));
    for (const [word, part] of byWord) groups.push({ name: entry(word), colour: colours.get(word), rows: part });
  }
  return groups.filter((group) => group.rows.length);
}

function placesOf(layer, xName, rows, [xAxis, yAxis]) {
  const table = layer.rows;
  const spread = (row) => (layer.jitter ? 0.5 * (((row * 0.618034) % 1) - 0.5) : 0); // the golden ratio spreads evenly
  return {
    x: rows.map((row) => xAxis.place(table, xName, row)),
    y: rows.map((row) => yAxis.place(table, layer.y, row) + spread(row)),
    customdata: layer.name === null ? undefined : rows.map((row) => exact(table, layer.name, row)),
  };
}

function marksOf(layer, xName, rows, axes) {
  const places = placesOf(layer, xName, rows, axes);
  const facts = unique([xName, layer.y, layer.colour, ...layer.hover]).filter(
    (name) => name !== null && name !== layer.name,
  );
  const title = (at) => (places.customdata ? `<b>${plain(places.customdata[at])}</b><br>` : "");
  const hovertext = rows.map((row, at) => title(at) + described(layer.rows, facts, row).map(plain).join("<br>"));
  return { ...places, hovertext, hoverinfo: "text" };
}

function errorBars(layer, rows, marks, sideways, colour) {
  if (!layer.interval) return {};
  const [low, high] = layer.interval.map((name) => values(layer.rows, name));
  const middle = sideways ? marks.x : marks.y;
  const lengths = {
    array: rows.map((row, at) => high[row] - middle[at]),
    arrayminus: rows.map((row, at) => middle[at] - low[row]),
  };
  return { [sideways ? "error_x" : "error_y"]: { ...lengths, thickness: 1, width: 0, color: colour } };
}

function lineTraces(layer, xName, group, axes) {
  const lines = Map.groupBy(group.rows, (row) => (layer.name === null ? "" : exact(layer.rows, layer.name, row)));
  return [...lines.values()].flatMap((rows, at) => {
    const marks = marksOf(layer, xName, rows, axes);
    const line = {
      ...marks,
      mode: "lines",
      line: { color: group.colour, width: 1.8, shape: layer.shape },
      showlegend: at === 0,
    };
    if (!layer.interval) return [line];
    const [low, high] = layer.interval.map((name) => rows.map((row) => values(layer.rows, name)[row]));
    const edge = {
      x: marks.x,
      mode: "lines",
      line: { width: 0, shape: layer.shape },
      hoverinfo: "skip",
      showlegend: false,
    };
    return [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: `${group.colour}2e` }, line];
  });
}

function markTrace(layer, xName, group, axes, count) {
  const marks = marksOf(layer, xName, group.rows, axes);
  const sideways = axes[1].names !== null;
  const marker = { color: group.colour };
  if (group.scale) {
    const colorbar = { thickness: 10, title: { text: plain(column(layer.rows, group.scale).heading), side: "right" } };
    Object.assign(marker, {
      color: group.rows.map((row) => values(layer.rows, group.scale)[row]),
      colorscale: "Viridis",
      colorbar,
    });
  }
  const bars = errorBars(layer, group.rows, marks, sideways, layer.kind === "Bars" ? INK : group.colour);
  if (layer.kind === "Bars") return { ...marks, ...bars, type: "bar", orientation: sideways ? "h" : "v", marker };
  const size = Math.min(Math.max(24 / count ** 0.22, 4), 9) + (group.colour === GREY ? 0 : 1);
  const type = group.rows.length >= MANY_POINTS && hasWebgl() ? "scattergl" : "scatter";
  return { ...marks, ...bars, type, mode: "markers", marker: { ...marker, size, opacity: 0.8 } };
}

function tracesOf(spec, place, axes) {
  const inKey = new Set();
  const traces = spec.layers.flatMap((layer, number) => {
    const rows = rowsIn(layer.rows, place);
    const series = (name, at) => [
      name,
      { name: column(layer.rows, name).heading, colour: PALETTE[at % PALETTE.length], rows },
    ];
    const tint = layer.legend ? PALETTE[number % PALETTE.length] : BLUE;
    const groups =
      layer.x.length > 1
        ? layer.x.map(series)
        : colourGroups(layer, rows, spec.colours, tint).map((group) => [layer.x[0], group]);
    return groups.flatMap(([xName, group]) => {
      const drawn =
        layer.kind === "Lines"
          ? lineTraces(layer, xName, group, axes)
          : [markTrace(layer, xName, group, axes, rows.length)];
      const isNew = group.name !== "" && !inKey.has(group.name);
      inKey.add(group.name);
      const name = plain(shortened(group.name, 40));
      return drawn.map((trace) => ({
        ...trace,
        name,
        legendgroup: name,
        showlegend: isNew && trace.showlegend !== false,
      }));
    });
  });
  return { traces, keys: inKey.size };
}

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
  const placed = placeLabels(pointsInView(plot, layer, rows, axes), xaxis._length, yaxis._length, 4, layer.named);
  const onPaper = {
    xref: "paper",
    yref: "paper",
    xanchor: "center",
    yanchor: "middle",
    showarrow: false,
    borderpad: 0,
    font: { size: LABEL_SIZE },
  };
  return placed.map(({ text, x, y, dx, dy }) => ({
    ...onPaper,
    text: plain(text),
    x: (x + dx) / xaxis._length,
    y: 1 - (y + dy) / yaxis._length,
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
    yaxis: axes[1].finished(true, height - 80),
    showlegend: keys <= MOST_KEYS,
    legend: { traceorder: "normal" },
    barmode: first.x.length > 1 ? "group" : "relative",
    shapes,
    height,
  };
  const named = spec.layers.find((layer) => layer.kind === "Points" && layer.name !== null);
  const labelled = spec.layers.find((layer) => layer.named && layer.name !== null);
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
