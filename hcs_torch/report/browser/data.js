// The page's data, as store.py packed it. A column is decoded when it is first used.

const HIT = "\0hit";

const packed = atob(document.getElementById("data").textContent);
const bytes = new Uint8Array(packed.length);
for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
const content = new Uint8Array(await new Response(stream).arrayBuffer());

const parse = (chunk) => JSON.parse(new TextDecoder().decode(chunk));
let offset = content.indexOf(10) + 1;
const index = parse(content.subarray(0, offset));
const chunks = index.chunks.map((length) => {
  offset += length;
  return content.subarray(offset - length, offset);
});

export const { specs, left_out: leftOut } = index.parts;

function numbers(chunk, length) {
  const width = chunk.length / length;
  const joined = new Uint8Array(chunk.length);
  for (let byte = 0; byte < width; byte++) {
    for (let row = 0; row < length; row++) joined[row * width + byte] = chunk[byte * length + row];
  }
  return width === 8 ? new Float64Array(joined.buffer) : new Float32Array(joined.buffer);
}

export function column(table, name) {
  return table.columns.find((each) => each.name === name);
}

export function visibleColumns(table) {
  return table.columns.filter((each) => each.name !== HIT);
}

/** A column's values: strings, or numbers with NaN where one is missing. Undefined if there is no such column. */
export function values(table, name) {
  const found = column(table, name);
  if (found && !found.values) {
    const [codes, words] = [numbers(chunks[found.chunks[0]], table.length), parse(chunks[found.chunks[1]])];
    found.values = words ? Array.from(codes, (code) => words[code] ?? "") : codes;
  }
  return found?.values;
}

export function hits(table) {
  return values(table, HIT);
}

/** A value in full, as a name or for a file. */
export function exact(table, name, row) {
  const all = values(table, name);
  const value = all[row];
  if (typeof value === "string") return value;
  if (Number.isNaN(value)) return "";
  if (column(table, name).type === "flag") return value ? "true" : "false";
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(all instanceof Float32Array ? 7 : 12)));
}

export function formatted(value) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "" : value.toLocaleString("en");
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-3 && size > 0)) return value.toExponential(1);
  if (size >= 1000) return size < 10000 ? String(Math.round(value)) : Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(3)));
}

/** A value as it is read on the page. */
export function shown(table, name, row) {
  const [{ type, percent }, value] = [column(table, name), values(table, name)[row]];
  if (type === "text") return value;
  if (Number.isNaN(value)) return "";
  if (type === "flag") return value ? "yes" : "no";
  return percent ? `${formatted(100 * value)}%` : formatted(value);
}

/** "Heading: value" for each of the columns ``names`` that has a value in this row. */
export function described(table, names, row) {
  const pairs = names.map((name) => [column(table, name).heading, shown(table, name, row)]);
  return pairs.filter(([, text]) => text !== "").map((pair) => pair.join(": "));
}

export function tablesOf(spec) {
  return [
    spec.rows,
    spec.wells,
    spec.nodes,
    spec.edges,
    spec.frame,
    ...(spec.layers ?? []).map((layer) => layer.rows),
  ].filter(Boolean);
}

/** The rows that belong in a place: those of its card, and of the options chosen in the menus above it. */
export function rowsIn(table, place) {
  let rows = Array.from({ length: table.length }, (_, row) => row);
  const wanted = table.key === null ? place.chosen : [[table.key, place.card], ...place.chosen];
  for (const [name, text] of wanted) {
    const all = values(table, name);
    if (Array.isArray(all)) rows = rows.filter((row) => all[row] === text);
    else if (all) rows = rows.filter((row) => exact(table, name, row) === text);
  }
  return rows;
}

/** Whether the page had no room for some rows of this place. */
export function isCut(table, place) {
  return table.cards === null ? table.length < table.total : place.cardNumber >= table.cards;
}
