// A Plot's layers of table rows, as plotly traces.
import { BLUE, coloursOf, GREY, INK, ORANGE, PALETTE } from "colours";
import { column, described, exact, hits, rowsIn, shown, values } from "data";
import { shortened, unique } from "dom";
import { plain } from "figure";

const MANY_POINTS = 2500; // in a trace, from which WebGL draws it
const MOST_WEBGL = 6; // figures, as browsers limit it
let webgl;

function hasWebgl() {
  if (document.querySelectorAll(".webgl").length >= MOST_WEBGL) return false;
  webgl ??= Boolean(document.createElement("canvas").getContext("webgl"));
  return webgl;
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

export function placesOf(layer, xName, rows, [xAxis, yAxis]) {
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

/** The traces of all layers, and the number of entries in their key. */
export function tracesOf(spec, place, axes) {
  const inKey = new Set();
  const traces = spec.layers.flatMap((layer, number) => {
    const rows = rowsIn(layer.rows, place);
    for (const name of layer.x) axes[0].include(layer.rows, name, rows);
    axes[1].include(layer.rows, layer.y, rows);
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
