// Plate maps: one plate with named wells, above all plates in small.
import { blend, DIVERGING, INK, SEQUENTIAL } from "colours";
import { column, exact, formatted, rowsIn, shown, values } from "data";
import { button, element, menu, shape, shortened, unique } from "dom";
import { FONT, textWidth } from "labels";
import { address, hasCard } from "names";
import { addPictureButtons, fullTitle } from "save";
import { recall, remember } from "state";

const SHAPES = [
  [8, 12],
  [16, 24],
  [32, 48],
  [48, 72],
];
const [LEFT, TOP] = [24, 38]; // pixels for the names of rows, and for the title and the names of columns
const WIDEST = 640;
const MARKS = [
  "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0",
  "M-1 0H1M0-1V1",
  "M-1 .8H1L0-1Z",
  "M-1-1L1 1M-1 1L1-1",
  "M0-1L1 0L0 1L-1 0Z",
  "M-1 0H1",
];
const OUTLIERS = 0.005; // the share at each end that lies beyond the colours
let gradients = 0;

const rowName = (row) =>
  (row > 26 ? String.fromCharCode(64 + Math.floor((row - 1) / 26)) : "") + String.fromCharCode(65 + ((row - 1) % 26));
const text = (x, y, content, more = {}) => shape("text", { x, y, fill: INK, ...more }, content);

function colourScale(all, rows, limit) {
  if (limit !== null) return { stops: DIVERGING, low: -limit, high: limit };
  const sorted = Float64Array.from(rows, (row) => all[row])
    .filter(Number.isFinite)
    .sort();
  const at = (share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0;
  const share = at(OUTLIERS) < at(1 - OUTLIERS) ? OUTLIERS : 0;
  return { stops: SEQUENTIAL, low: at(share), high: at(1 - share) };
}

class PlateMap {
  constructor(spec, rows, title, name, width) {
    Object.assign(this, { spec, title, name, table: spec.wells, all: values(spec.wells, name) });
    [this.row, this.column] = ["well_row", "well_column"].map((axis) => values(this.table, axis));
    const fits = ([down, across]) => rows.every((row) => this.row[row] <= down && this.column[row] <= across);
    [this.down, this.across] = SHAPES.find(fits);
    this.scale = colourScale(
      this.all,
      rows,
      typeof spec.limit === "number" ? spec.limit : (spec.limit?.[title] ?? null),
    );
    this.width = Math.min(width, WIDEST);
    this.step = (this.width - LEFT - 2) / this.across;
    this.controls = unique(rows.map((row) => this.control(row)))
      .filter(Boolean)
      .sort();
  }

  control(row) {
    const kind = this.spec.control === null ? "" : exact(this.table, this.spec.control, row);
    return ["sample", "false"].includes(kind) ? "" : kind.replace(/^true$/, "control");
  }

  colour(row) {
    const { stops, low, high } = this.scale;
    return Number.isNaN(this.all[row]) ? [255, 255, 255] : blend(stops, (this.all[row] - low) / (high - low || 1) || 0);
  }

  mark(kind, x, y, size, stroke) {
    const d = MARKS[this.controls.indexOf(kind) % MARKS.length];
    return shape("path", {
      d,
      transform: `translate(${x} ${y}) scale(${size})`,
      fill: "none",
      stroke,
      "stroke-width": 1.3 / size,
      "pointer-events": "none",
    });
  }

  well(row) {
    const { spec, table, step } = this;
    const [x, y] = [LEFT + (this.column[row] - 1) * step, TOP + (this.row[row] - 1) * step];
    const [colour, control] = [this.colour(row), this.control(row)];
    const content = spec.content === null ? "" : exact(table, spec.content, row);
    const measured = spec.values.map(([title, name]) => `${title}: ${shown(table, name, row) || "no value"}`);
    const hover = [
      [exact(table, "well", row), content, control && `(${control})`].filter(Boolean).join(" "),
      ...measured,
    ].join("\n");
    const box = shape("rect", {
      x: x + 0.5,
      y: y + 0.5,
      width: step - 1,
      height: step - 1,
      rx: step / 6,
      fill: `rgb(${colour})`,
      stroke: Number.isNaN(this.all[row]) ? "#c5ced8" : "none",
    });
    const card = spec.link === null ? content : exact(table, spec.link, row);
    const well = shape(
      hasCard(card) ? "a" : "g",
      hasCard(card) ? { href: address(card), tabindex: -1 } : {},
      shape("title", {}, hover),
      box,
    );
    well.dataset.well = exact(table, "well", row);
    if (control) well.append(this.mark(control, x + step / 2, y + step / 2, step / 4, colour[1] < 140 ? "white" : INK));
    return well;
  }

  axes() {
    const every = Math.ceil(16 / this.step);
    const numbers = (count) => Array.from({ length: count }, (_, at) => at + 1).filter((at) => (at - 1) % every === 0);
    const middle = { "text-anchor": "middle" };
    return [
      ...numbers(this.down).map((row) => text(LEFT / 2, TOP + (row - 0.5) * this.step + 4, rowName(row), middle)),
      ...numbers(this.across).map((at) => text(LEFT + (at - 0.5) * this.step, TOP - 5, String(at), middle)),
    ];
  }

  /** The colour bar and the marks of the controls, from ``top`` down, and where they end. */
  key(top) {
    const { stops, low, high } = this.scale;
    const id = `gradient-${gradients++}`;
    const number = (value) => (column(this.table, this.name).percent ? `${formatted(100 * value)}%` : formatted(value));
    const nodes = [
      shape(
        "linearGradient",
        { id },
        ...stops.map((colour, at) => shape("stop", { offset: at / (stops.length - 1), "stop-color": colour })),
      ),
      shape("rect", { x: LEFT, y: top, width: 150, height: 9, fill: `url(#${id})` }),
      text(LEFT, top + 22, `≤ ${number(low)}`),
      text(LEFT + 150, top + 22, `≥ ${number(high)}`, { "text-anchor": "end" }),
    ];
    let [x, y] = [LEFT + 175, top + 5];
    for (const kind of this.controls) {
      const name = shortened(kind, 24);
      if (x + textWidth(name) + 10 > this.width) [x, y] = [LEFT + 175, y + 16];
      nodes.push(this.mark(kind, x, y, 4.5, INK), text(x + 9, y + 4, name));
      x += textWidth(name) + 26;
    }
    return { nodes, bottom: Math.max(top + 28, y + 12) };
  }

  drawing(rows) {
    const key = this.key(TOP + this.down * this.step + 10);
    const frame = shape("rect", {
      x: LEFT - 1,
      y: TOP - 1,
      width: this.across * this.step + 2,
      height: this.down * this.step + 2,
      rx: 3,
      fill: "none",
      stroke: "#c5ced8",
    });
    const size = { width: this.width, height: key.bottom, viewBox: `0 0 ${this.width} ${key.bottom}` };
    const title = text(LEFT, 13, this.title, { "font-size": 13, "font-weight": 600 });
    return shape(
      "svg",
      { ...size, "font-size": 11, "font-family": FONT },
      title,
      frame,
      ...this.axes(),
      ...rows.map((row) => this.well(row)),
      ...key.nodes,
    );
  }

  thumbnail(rows) {
    const image = new ImageData(this.across, this.down);
    for (const row of rows)
      image.data.set([...this.colour(row), 255], 4 * ((this.row[row] - 1) * this.across + this.column[row] - 1));
    const canvas = element("canvas", { width: this.across, height: this.down });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }
}

/** Show a plate in every map that has it. */
function choosePlate(plate) {
  remember("plate", plate);
  for (const figure of document.querySelectorAll(".platemap-part")) figure.dispatchEvent(new CustomEvent("plate"));
}

export function mountPlateMap(figure, spec, place) {
  const body = figure.querySelector(".body");
  const rows = rowsIn(spec.wells, place).filter((row) => values(spec.wells, "well_row")[row] > 0);
  if (!rows.length) return body.append("The wells have no places on a plate.");
  const plates = Map.groupBy(rows, (row) => exact(spec.wells, "plate", row));
  const width = Math.max((body.clientWidth + 28) / spec.values.length - 28, 300);
  const maps = spec.values.map(([title, name]) => new PlateMap(spec, rows, title, name, Math.floor(width)));
  const thumbnails = (map) =>
    [...plates].map(([plate, wells]) => {
      const choose = button(plate, () => choosePlate(plate), plate);
      choose.prepend(map.thumbnail(wells));
      return choose;
    });
  const panels = maps.map((map) =>
    element(
      "div",
      { className: "map" },
      shape("svg"),
      element("div", { className: "plates", hidden: plates.size < 2 }, ...thumbnails(map)),
    ),
  );
  const select = menu([...plates.keys()], "", choosePlate);

  function show(plate) {
    select.value = plate;
    panels.forEach((panel, at) => {
      panel.firstChild.replaceWith(maps[at].drawing(plates.get(plate)));
      for (const choose of panel.lastChild.children) choose.ariaPressed = choose.title === plate;
    });
  }

  body.append(
    element("div", { className: "controls" }, element("label", {}, "Plate ", select)),
    element("div", { className: "maps" }, ...panels),
  );
  figure.addEventListener("plate", () => plates.has(recall("plate")) && show(recall("plate")));
  show(plates.has(recall("plate")) ? recall("plate") : [...plates.keys()][0]);
  addPictureButtons(
    figure,
    () => `${fullTitle(spec.title, place)}, ${select.value}`,
    () => panels.map((panel) => panel.firstChild),
  );
}
