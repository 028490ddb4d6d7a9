// The search box at the top, and the card that it opens.
import { leftOut } from "data";
import { button, element } from "dom";
import { clear } from "figure";
import { address, hasCard, kinds, nameInAddress } from "names";
import { mount, ON_PAGE } from "parts";

const MOST_SUGGESTIONS = 10;
const [card, form, suggestions] = ["card", "look-up", "suggestions"].map((id) => document.getElementById(id));
const box = form.querySelector("input");
let open = null;

/** The names that hold ``query``: itself in any letter case first, then those that begin with it. */
function matches(query) {
  const folded = query.toLowerCase();
  const found = kinds.flatMap(({ noun, places }) => [...places.keys()].filter((name) => name.toLowerCase().includes(folded)).map((name) => ({ name, noun })));
  const closeness = ({ name }) => (name === query) + (name.toLowerCase() === folded) + name.toLowerCase().startsWith(folded);
  return found.sort((a, b) => closeness(b) - closeness(a));
}

function suggestion({ name, noun }) {
  return element("a", { href: address(name) }, name, element("span", { className: "soft" }, noun));
}

function showEvidence(name, kind) {
  const cardNumber = kind.places.get(name);
  const heading = element("h2", {}, name, " ", element("span", { className: "soft" }, kind.noun));
  if (cardNumber < kind.hits) heading.append(" ", element("span", { className: "badge hit" }, "hit"));
  const evidence = element("article", {}, heading, document.querySelector(`[data-cards="${kind.number}"]`).content.cloneNode(true));
  card.append(evidence);
  mount(evidence, { ...ON_PAGE, card: name, cardNumber });
}

function showMissing(name) {
  const reasons = leftOut.filter(([, , items]) => items.some((item) => item.toLowerCase() === name.toLowerCase()));
  const lines = reasons.length ? reasons.map(([noun, reason]) => `This ${noun} was left out: ${reason}.`) : ["Nothing in this report has that name."];
  const similar = matches(name).slice(0, 4 * MOST_SUGGESTIONS).map(({ name: other }) => element("p", {}, element("a", { href: address(other) }, other)));
  if (similar.length) lines.push("These names contain it:");
  card.append(element("h2", {}, name), ...lines.map((line) => element("p", {}, line)), ...similar);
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
  for (const kind of kinds) if (kind.places.has(name)) showEvidence(name, kind);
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
  if (nameInAddress() !== null) showAddress();
}
