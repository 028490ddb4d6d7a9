// Bringing the template's parts to life, and the menus that choose among them.
import { exact, isCut, rowsIn, specs, tablesOf, values } from "data";
import { element, menu, unique } from "dom";
import { clear, mountFigure } from "figure";
import { mountGallery } from "gallery";
import { mountNetwork } from "network";
import { mountPlateMap } from "plate_map";
import { mountPlot } from "plot";
import { recall, remember } from "state";
import { mountTable } from "table";

const MOUNTS = {
  Table: mountTable,
  Figure: mountFigure,
  Plot: mountPlot,
  PlateMap: mountPlateMap,
  Network: mountNetwork,
  Gallery: mountGallery,
};

/** Where a part stands: on which card, under which options, and with which [column, value] chosen. */
export const ON_PAGE = { card: null, cardNumber: -1, options: [], chosen: [] };

function mountMenu(root, spec, place) {
  const withColumn = spec.tables?.filter((table) => values(table, spec.column));
  const options =
    spec.options ??
    unique(withColumn.flatMap((table) => rowsIn(table, place).map((row) => exact(table, spec.column, row))));
  const templates = [...root.children];
  const key = `menu ${spec.title.toLowerCase()}`;
  const select = menu(options, "", (option) => {
    remember(key, option);
    for (const other of document.querySelectorAll(".choice"))
      if (other.isConnected) other.dispatchEvent(new CustomEvent(key));
  });
  const shown = element("div", { className: "option" });
  root.replaceChildren(element("label", { hidden: !options.some(Boolean) }, spec.title, select), shown);
  // A card, or an option of another menu, may well lack the option that is chosen elsewhere.
  const mustAgree = place.card === null && !place.options.length;

  function show() {
    if (mustAgree && options.length && recall(key) === undefined) remember(key, options[0]);
    const option = options.includes(recall(key)) || mustAgree ? recall(key) : options[0];
    select.length = options.length;
    if (!options.includes(option)) select.add(new Option(option, option));
    select.value = option;
    clear(shown);
    if (options.length && !options.includes(option)) return shown.append(`Nothing here for ${option}.`);
    shown.append(templates[spec.options ? options.indexOf(option) : 0]?.content.cloneNode(true) ?? "");
    const chosen = spec.options ? place.chosen : [...place.chosen, [spec.column, option]];
    mount(shown, { ...place, options: [...place.options, option], chosen });
  }

  root.addEventListener(key, show);
  show();
}

function mountPart(figure, spec, place) {
  const tables = tablesOf(spec);
  const cut = tables.find((table) => isCut(table, place));
  const whole = spec.file || "the run's tables";
  if (place.card !== null && tables.length && tables.every((table) => !rowsIn(table, place).length)) {
    const missing = `${spec.title || "Its numbers"}: only in ${whole}, as this page has no room for every card.`;
    return cut ? figure.replaceWith(element("p", { className: "cut wide" }, missing)) : figure.remove();
  }
  if (cut) {
    const count = `${cut.length.toLocaleString("en")} of ${cut.total.toLocaleString("en")} rows`;
    figure.querySelector(".cut").textContent =
      `This page has room for ${count}, the hits and the best first; the rest are only in ${whole}.`;
  }
  MOUNTS[spec.kind](figure, spec, place);
}

export function mount(container, place) {
  for (const root of container.querySelectorAll("[data-part]")) {
    const spec = specs[root.dataset.part];
    try {
      (spec.kind in MOUNTS ? mountPart : mountMenu)(root, spec, place);
    } catch (error) {
      reportError(error); // the other parts still show
    }
  }
}
