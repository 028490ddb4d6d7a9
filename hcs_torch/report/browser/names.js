// The names that have a card, and links to them. The address says which card is open, so Back closes it.
import { exact, specs } from "data";
import { element } from "dom";

const PREFIX = "#card=";

export const kinds = specs.flatMap((spec, number) => {
  if (spec.kind !== "Cards") return [];
  const names = Array.from({ length: spec.names.length }, (_, row) => exact(spec.names, "name", row));
  return [{ ...spec, number, places: new Map(names.map((name, place) => [name, place])) }];
});

export function hasCard(name) {
  return name !== "" && kinds.some((kind) => kind.places.has(name));
}

export function address(name) {
  return `#${new URLSearchParams({ card: name })}`;
}

export function nameInAddress() {
  return location.hash.startsWith(PREFIX) ? new URLSearchParams(location.hash.slice(1)).get("card") : null;
}

export function openCard(name) {
  if (hasCard(name)) location.hash = address(name);
}

export function link(name) {
  return hasCard(name) ? element("a", { href: address(name) }, name) : name;
}

/** A text as nodes, with a link if it is a name, or one for each name that it lists. */
export function linked(text) {
  return hasCard(text) ? [link(text)] : text.split(/([,;] ?)/).map(link);
}
