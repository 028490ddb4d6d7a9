// A table's filters. Each is a visible control with a test of rows, which is null while the control is empty.
import { column, shown, values } from "data";
import { element, menu, unique } from "dom";

const MOST_OPTIONS = 60;
const NUMBER = /^([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(%?)$/i;

/** A typed limit: 0.01, 0,01, 1e-2 or 1%; 1,000 is a thousand. NaN if it is no number. */
function parseLimit(text, { percent, heading }) {
  const plain = text.replace(/\s/g, "").replace("−", "-");
  const match = NUMBER.exec(
    /^-?[1-9]\d{0,2}(,\d{3})+$/.test(plain) ? plain.replaceAll(",", "") : plain.replace(",", "."),
  );
  if (!match) return Number.NaN;
  const isShare = percent || (match[2] && !heading.includes("%"));
  return Number((Number(match[1]) / (isShare ? 100 : 1)).toPrecision(15));
}

function limitFilter(table, name, typed, changed) {
  const [all, about] = [values(table, name), column(table, name)];
  const signs = /(^|_)(fdr|p|rank)$/.test(name) ? ["≤"] : ["≥", "≤"];
  const boxes = signs.map((sign, at) => {
    const properties = {
      type: "text",
      value: typed[at] ?? "",
      ariaLabel: `${about.heading} ${sign}`,
      oninput: changed,
    };
    return element("input", { ...properties, placeholder: about.percent ? "%" : "" });
  });
  const test = () => {
    const limits = boxes.flatMap((box, at) => {
      const limit = parseLimit(box.value, about);
      box.ariaInvalid = box.value.trim() !== "" && Number.isNaN(limit);
      return box.value.trim() ? [[signs[at], all instanceof Float32Array ? Math.fround(limit) : limit]] : [];
    });
    return limits.length
      ? (row) => limits.every(([sign, limit]) => (sign === "≤" ? all[row] <= limit : all[row] >= limit))
      : null;
  };
  return { nodes: boxes.flatMap((box, at) => [` ${signs[at]} `, box]), fields: boxes, test };
}

function wordFilter(table, name, rows, typed, changed) {
  const text = (row) => shown(table, name, row);
  const words = unique([...rows.map(text), typed[0] ?? ""]).filter(Boolean);
  if (words.length > MOST_OPTIONS) {
    const box = element("input", { type: "text", value: typed[0] ?? "", oninput: changed });
    const test = () => (box.value ? (row) => text(row).toLowerCase().includes(box.value.toLowerCase()) : null);
    return { nodes: [" has ", box], fields: [box], test };
  }
  const select = menu(["", ...words], typed[0] ?? "", changed);
  select.options[0].text = "any";
  return {
    nodes: [" ", select],
    fields: [select],
    test: () => (select.value ? (row) => text(row) === select.value : null),
  };
}

/** The filter of a column, with what was ``typed`` into it before. */
export function columnFilter(table, name, rows, typed, changed) {
  const { type, heading } = column(table, name);
  const filter =
    type === "number" ? limitFilter(table, name, typed, changed) : wordFilter(table, name, rows, typed, changed);
  return { ...filter, label: element("label", { className: "filter" }, heading, ...filter.nodes) };
}

/** The ``rows`` that match a search, whole cells first and then their beginnings. It may also list whole names. */
export function searched(table, names, rows, query) {
  const phrase = query.trim().toLowerCase();
  if (!phrase) return rows;
  const listed = new Set([phrase, ...phrase.split(/[\s,;]+/)].filter(Boolean));
  const texts = names.filter((name, at) => at === 0 || column(table, name).type === "text");
  const cells = (row) => texts.map((name) => String(values(table, name)[row]).toLowerCase());
  const [whole, begun, partly, inList] = [[], [], [], []];
  for (const row of rows) {
    const found = cells(row);
    if (found.includes(phrase)) whole.push(row);
    else if (found.some((cell) => cell.startsWith(phrase))) begun.push(row);
    else if (found.some((cell) => cell.includes(phrase))) partly.push(row);
    else if (found.some((cell) => listed.has(cell))) inList.push(row);
  }
  const matching = [...whole, ...begun, ...partly];
  return matching.length ? matching : inList;
}
