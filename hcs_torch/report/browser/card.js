// The search box at the top, and the card that it opens.
import { exact, leftOut, specs, tablesOf, values } from "data";
import { button, element, unique } from "dom";
import { clear } from "figure";
import { address, hasCard, kinds, link, nameInAddress } from "names";
import { mount, ON_PAGE } from "parts";

const MOST_SUGGESTIONS = 10;
const MOST_LISTED = 40;
const [card, form, suggestions] = ["card", "look-up", "suggestions"].map((id) => document.getElementById(id));
const box = form.querySelector("input");
let open = null;

/** The names that hold ``query``: itself in any letter case first, then those that begin with it. */
function matches(query) {
  const folded = query.toLowerCase();
  const found = kinds.flatMap(({ noun, places }) =>
    [...places.keys()].filter((name) => name.toLowerCase().includes(folded)).map((name) => ({ name, noun })),
  );
  const closeness = ({ name }) =>
    (name === query) + (name.toLowerCase() === folded) + name.toLowerCase().startsWith(folded);
  return found.sort((a, b) => closeness(b) - closeness(a));
}

function suggestion({ name, noun }) {
  return element("a", { href: address(name) }, name, element("span", { className: "soft" }, noun));
}

function showEvidence(name, kind) {
  const cardNumber = kind.places.get(name);
  const heading = element("h2", {}, name, " ", element("span", { className: "soft" }, kind.noun));
  if (cardNumber < kind.hits) heading.append(" ", element("span", { className: "badge hit" }, "hit"));
  const evidence = element(
    "article",
    {},
    heading,
    document.querySelector(`[data-cards="${kind.number}"]`).content.cloneNode(true),
  );
  card.append(evidence);
  mount(evidence, { ...ON_PAGE, card: name, cardNumber });
}

function showCards(name) {
  for (const kind of kinds) if (kind.places.has(name)) showEvidence(name, kind);
}

/** The cards whose evidence has a cell that is ``name``, as a gene's has its guides. */
function holders(name) {
  const folded = name.toLowerCase();
  const inColumn = (table, texts) =>
    texts.flatMap((text, row) => (text.toLowerCase() === folded ? [exact(table, table.key, row)] : []));
  const inTable = (table) =>
    table.columns.filter(({ type }) => type === "text").flatMap((each) => inColumn(table, values(table, each.name)));
  return unique(
    specs
      .flatMap(tablesOf)
      .filter(({ key }) => key !== null)
      .flatMap(inTable),
  );
}

function showMissing(name) {
  const reasons = leftOut.filter(([, , items]) => items.some((item) => item.toLowerCase() === name.toLowerCase()));
  const lines = reasons.map(([noun, reason]) => `This ${noun} was left out: ${reason}.`);
  const holding = holders(name);
  if (!lines.length && !holding.length) lines.push("No card has that name.");
  if (kinds.some(({ names }) => names.length < names.total))
    lines.push("This page has no room for every name; the run's tables have all.");
  const list = (title, names) =>
    names.length
      ? [element("h3", {}, title), ...names.slice(0, MOST_LISTED).map((other) => element("p", {}, link(other)))]
      : [];
  const similar = unique(matches(name).map((match) => match.name));
  card.append(element("h2", {}, name), ...lines.map((line) => element("p", {}, line)));
  card.append(...list("It is on the cards of", holding), ...list("Names that contain it", similar));
  if (holding.length === 1) showCards(holding[0]);
}

function showAddress() {
  const name = nameInAddress();
  suggestions.hidden = true;
  if (name === open) return;
  open = name;
  clear(card);
  card.hidden = name === null;
  box.value = name ?? "";
  if (name === null) return;
  card.append(Object.assign(button("Close", close, "Close the card (Esc)"), { className: "close" }));
  if (!hasCard(name)) showMissing(name);
  showCards(name);
  card.scrollTop = 0;
}

function go(hash) {
  if (hash !== location.hash) history.pushState(history.state, "", hash || location.href.split("#")[0]);
  showAddress();
}

function close() {
  if (open !== null) go("");
}

export function startCards() {
  form.onsubmit = (event) => {
    event.preventDefault();
    const query = box.value.trim();
    const found = query ? matches(query) : [];
    const isClear = found.length === 1 || found[0]?.name.toLowerCase() === query.toLowerCase();
    go(query && address(isClear ? found[0].name : query));
  };
  box.oninput = () => {
    const query = box.value.trim();
    suggestions.replaceChildren(...(query ? matches(query).slice(0, MOST_SUGGESTIONS).map(suggestion) : []));
    suggestions.hidden = !suggestions.children.length;
  };
  form.onkeydown = (event) => {
    const stops = [box, ...suggestions.children];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  };
  addEventListener("click", () => {
    suggestions.hidden = true;
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && close());
  addEventListener("hashchange", showAddress);
  if (form.dataset.early)
    form.requestSubmit(); // Enter was pressed while the page loaded
  else if (nameInAddress() !== null) showAddress();
}
