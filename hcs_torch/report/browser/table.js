// A table. One list of rows is shown, counted and saved; only the part that is scrolled to is drawn.
import { column, exact, hits, rowsIn, shown, values, visibleColumns } from "data";
import { button, counted, element, unique } from "dom";
import { columnFilter, searched } from "filters";
import { linked } from "names";
import { csvCell, download, fullTitle, inert } from "save";
import { recall, remember } from "state";

const PAGE_ROWS = 100;
const LONG_TEXT = 40; // characters, from which a cell wraps
const FEW_ROWS = 12; // on a card, which need no controls
const collator = new Intl.Collator("en", { numeric: true });

function heading(tag, { name, heading: text, about }) {
  const explained = about ? { title: about, className: "explained" } : {};
  const cell = element(tag, explained, text);
  cell.dataset.column = name;
  return cell;
}

function cellNodes(table, name, row, place) {
  const text = shown(table, name, row);
  return column(table, name).type === "text" && text !== place.card ? linked(text) : [text];
}

function tableCell(table, name, row, place) {
  const { type, percent } = column(table, name);
  const cell = element("td", {}, ...cellNodes(table, name, row, place));
  if (type === "number") cell.className = "number";
  else if (cell.textContent.length > LONG_TEXT) cell.className = "long";
  if (type === "number" && percent) cell.style.setProperty("--share", `${100 * values(table, name)[row] || 0}%`);
  return cell;
}

class Table {
  constructor(figure, spec, place, rows, columns) {
    Object.assign(this, { spec, place, all: rows, table: spec.rows, names: columns.map(({ name }) => name) });
    this.key = place.card === null ? `table ${figure.dataset.part}` : null;
    const open = unique([...spec.filters, "fdr"]).filter((name) => this.names.includes(name));
    const saved = recall(this.key) ?? {
      search: "",
      hitsOnly: false,
      sort: null,
      filters: open.map((name) => [name, []]),
    };
    this.sort = saved.sort;
    this.filters = new Map();
    this.zooms = new Map();
    const update = () => this.update();

    this.search = element("input", {
      type: "search",
      placeholder: "Search",
      ariaLabel: `Search ${spec.title}`,
      value: saved.search,
      oninput: update,
    });
    this.search.title = "Type part of a name, or paste a list of names.";
    this.hitsOnly = element("input", { type: "checkbox", checked: saved.hitsOnly, onchange: update });
    this.add = element(
      "select",
      { className: "add", ariaLabel: "Add a filter" },
      new Option("Filter…"),
      ...columns.map((each) => new Option(each.heading)),
    );
    this.add.onchange = () => {
      this.addFilter(this.names[this.add.selectedIndex - 1], []).fields[0].focus();
      this.add.selectedIndex = 0;
    };
    this.clearButton = button("Clear", () => this.clear());
    this.status = element("span", { className: "status", role: "status" });
    const hitsLabel = element("label", { className: "filter", hidden: !hits(this.table) }, this.hitsOnly, "Hits only");
    const controls = element(
      "div",
      { className: "controls" },
      this.search,
      hitsLabel,
      this.add,
      this.clearButton,
      this.status,
    );
    controls.hidden = place.card !== null && rows.length <= FEW_ROWS;
    for (const [name, typed] of saved.filters) this.addFilter(name, typed);

    this.headings = columns.map((each) => this.sortingHeading(each));
    this.body = element("tbody");
    this.scroll = element(
      "div",
      { className: "scroll" },
      element("table", {}, element("thead", {}, element("tr", {}, ...this.headings)), this.body),
    );
    this.scroll.onscroll = () =>
      this.scroll.scrollTop + 2 * this.scroll.clientHeight > this.scroll.scrollHeight && this.drawMore();
    figure.querySelector(".body").append(controls, this.scroll);

    this.saveRows = button("", () => this.save(), "Save the rows that are shown, as CSV");
    this.saveNames = button(
      "Save names",
      () => this.saveList(),
      `Save the column ${columns[0].heading} of these rows, one name a line`,
    );
    this.saveNames.hidden = columns[0].type !== "text" || controls.hidden;
    figure.querySelector(".actions").append(this.saveRows, this.saveNames);
    if (figure.previousElementSibling?.matches(".linked")) {
      figure.previousElementSibling.addEventListener("zoomed", ({ detail }) => this.zoomed(detail));
    }
    this.update();
  }

  sortingHeading(about) {
    const cell = heading("th", about);
    cell.classList.toggle("number", about.type === "number");
    cell.tabIndex = 0;
    cell.onclick = () => {
      this.sort = [about.name, this.sort?.[0] === about.name ? -this.sort[1] : 1];
      this.update();
    };
    cell.onkeydown = ({ key }) => key !== "Enter" || cell.click();
    return cell;
  }

  addFilter(name, typed) {
    if (!this.filters.has(name)) {
      this.filters.set(
        name,
        columnFilter(this.table, name, this.all, typed, () => this.update()),
      );
      this.add.before(this.filters.get(name).label);
    }
    return this.filters.get(name);
  }

  /** A plot above has been zoomed to some ``names`` of the column ``by``, or back out. */
  zoomed({ title, by, names, reset }) {
    this.zooms.get(title)?.label.remove();
    this.zooms.delete(title);
    if (names && column(this.table, by)) {
      const label = element(
        "span",
        { className: "filter active" },
        `In view in “${title}”`,
        button("×", reset, "Remove this filter"),
      );
      this.zooms.set(title, { label, reset, test: (row) => names.has(exact(this.table, by, row)) });
      this.add.before(label);
    }
    this.update();
  }

  clear() {
    for (const field of [this.search, ...[...this.filters.values()].flatMap((filter) => filter.fields)])
      field.value = "";
    this.hitsOnly.checked = false;
    for (const { reset } of this.zooms.values()) reset();
    this.update();
  }

  tests() {
    const tests = [...this.zooms.values()].map((zoom) => zoom.test);
    for (const filter of this.filters.values()) {
      const test = filter.test();
      filter.label.classList.toggle("active", test !== null);
      if (test) tests.push(test);
    }
    const marks = hits(this.table);
    return this.hitsOnly.checked ? [...tests, (row) => marks[row]] : tests;
  }

  sorted(rows) {
    if (!this.sort) return rows;
    const [all, sign] = [values(this.table, this.sort[0]), this.sort[1]];
    const missing = (row) => all[row] === "" || Number.isNaN(all[row]);
    const compare = Array.isArray(all) ? collator.compare : (a, b) => a - b;
    return rows.sort((a, b) => missing(a) - missing(b) || sign * compare(all[a], all[b]) || 0);
  }

  update() {
    const tests = this.tests();
    const passing = this.all.filter((row) => tests.every((test) => test(row)));
    this.rows = searched(this.table, this.names, this.sorted(passing), this.search.value);
    this.body.replaceChildren();
    this.drawMore();
    if (this.scroll.isConnected && this.drawn) this.scroll.scrollTop = 0;
    this.drawn = true;

    this.headings.forEach((cell, at) => {
      cell.ariaSort = this.sort?.[0] === this.names[at] ? ["descending", "ascending"][Number(this.sort[1] > 0)] : null;
    });
    const filtered = tests.length > 0 || this.search.value !== "";
    const mistyped = this.status.parentNode.querySelector("[aria-invalid=true]");
    const count = `${filtered ? `${this.rows.length.toLocaleString("en")} of ` : ""}${counted(this.all.length, "row")}`;
    this.status.textContent = mistyped ? `“${mistyped.value}” is no number` : count;
    this.clearButton.hidden = !filtered;
    this.saveRows.textContent = `Save ${counted(this.rows.length, "row")}`;
    this.saveRows.disabled = this.saveNames.disabled = !this.rows.length;
    const filters = [...this.filters].map(([name, { fields }]) => [name, fields.map((field) => field.value)]);
    if (this.key)
      remember(this.key, { search: this.search.value, hitsOnly: this.hitsOnly.checked, sort: this.sort, filters });
  }

  drawMore() {
    const marks = hits(this.table);
    for (const row of this.rows.slice(this.body.rows.length, this.body.rows.length + PAGE_ROWS)) {
      const cells = this.names.map((name) => tableCell(this.table, name, row, this.place));
      this.body.append(element("tr", { className: marks?.[row] ? "hit" : "" }, ...cells));
    }
  }

  save() {
    const cell = (name, row) =>
      (column(this.table, name).type === "text" ? csvCell : String)(exact(this.table, name, row));
    const names = visibleColumns(this.table).map(({ name }) => name);
    const lines = [names.map(csvCell), ...this.rows.map((row) => names.map((name) => cell(name, row)))];
    download(fullTitle(this.spec.title, this.place), "csv", lines.map((line) => `${line.join(",")}\n`).join(""));
  }

  saveList() {
    const names = unique(this.rows.map((row) => exact(this.table, this.names[0], row).replace(/[\t\r\n]+/g, " ")));
    download(fullTitle(this.spec.title, this.place), "txt", names.map((name) => `${inert(name)}\n`).join(""));
  }
}

function facts(table, columns, row, place) {
  const filled = columns.filter(({ name }) => shown(table, name, row) !== "");
  const fact = (about) =>
    element("div", {}, heading("dt", about), element("dd", {}, ...cellNodes(table, about.name, row, place)));
  return element("dl", { className: "facts" }, ...filled.map(fact));
}

export function mountTable(figure, spec, place) {
  const rows = rowsIn(spec.rows, place);
  const settled = [spec.rows.key, ...place.chosen.map(([name]) => name)]; // by the card and the menus
  const columns = visibleColumns(spec.rows).filter(({ name }) => !settled.includes(name));
  if (!columns.length || !rows.length) figure.querySelector(".body").append("None.");
  else if (spec.title === "" && rows.length === 1) figure.replaceChildren(facts(spec.rows, columns, rows[0], place));
  else return new Table(figure, spec, place, rows, columns);
}
