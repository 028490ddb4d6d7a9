// Colours, the same in every component.

export const [BLUE, ORANGE, GREY, INK] = ["#1f6fb2", "#d9622b", "#9aa7b4", "#1d2733"];
export const PALETTE = [
  BLUE,
  ORANGE,
  "#2a9d6f",
  "#8e5fb5",
  "#c9a227",
  "#56b4e9",
  "#cc79a7",
  "#5b6877",
  "#8c564b",
  "#17becf",
  "#b2182b",
  "#8fbc2f",
  "#1b1f5e",
  "#f4a6c0",
];
export const DIVERGING = ["#14508a", "#6aa5d4", "#f3f3f0", "#eb9a6c", "#b5420f"];
export const SEQUENTIAL = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];

/** A colour for each of ``names``: the given one, or the palette's next. The empty name is grey. */
export function coloursOf(names, given) {
  const colours = new Map([["", GREY], ...Object.entries(given)]);
  const unused = PALETTE.filter((colour) => !Object.values(given).includes(colour));
  const free = unused.length ? unused : PALETTE;
  let next = 0;
  for (const name of names) if (!colours.has(name)) colours.set(name, free[next++ % free.length]);
  return colours;
}

/** The red, green and blue at a ``share`` of the way along ``stops``. */
export function blend(stops, share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (stops.length - 1);
  const [from, to] = [stops[Math.floor(place)], stops[Math.floor(place) + 1]];
  const part = (colour, at) => Number.parseInt(colour.slice(at, at + 2), 16);
  return [1, 3, 5].map((at) => Math.round(part(from, at) + (part(to, at) - part(from, at)) * (place % 1)));
}
