// A network whose nodes can be found and dragged, beside the list of the chosen node's neighbours.
import { coloursOf, INK, PALETTE } from "colours";
import { described, exact, rowsIn, shown, values, visibleColumns } from "data";
import { button, counted, element, shape, shortened, unique } from "dom";
import { FONT, LABEL_SIZE, placeLabels, textWidth } from "labels";
import { link, openCard } from "names";
import { addPictureButtons, fullTitle } from "save";

const [HEIGHT, MARGIN, PANEL] = [540, 30, 212]; // pixels
const MOST_LABELS = 400; // that are tried
const MOST_KEYS = 24;

function readGraph(spec, place) {
  const [name, ...others] = visibleColumns(spec.nodes).map((each) => each.name);
  const [x, y] = ["x", "y"].map((axis) => values(spec.nodes, axis));
  const nodes = rowsIn(spec.nodes, place).map((row) => ({
    name: exact(spec.nodes, name, row),
    kind: spec.colour === null ? "" : shown(spec.nodes, spec.colour, row),
    facts: described(
      spec.nodes,
      others.filter((other) => other !== "x" && other !== "y"),
      row,
    ),
    home: [x[row] || 0, -y[row] || 0],
    links: [],
  }));
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const facts = visibleColumns(spec.edges)
    .map((each) => each.name)
    .filter((other) => other !== "source" && other !== "target");
  const edges = [];
  for (const row of rowsIn(spec.edges, place)) {
    const ends = ["source", "target"].map((end) => byName.get(exact(spec.edges, end, row)));
    if (!ends[0] || !ends[1]) continue;
    edges.push(ends);
    for (const at of [0, 1])
      ends[at].links.push({ node: ends[1 - at], facts: () => described(spec.edges, facts, row) });
  }
  return { nodes, edges };
}

class Network {
  constructor(figure, spec, place) {
    Object.assign(this, readGraph(spec, place));
    const body = figure.querySelector(".body");
    this.width = Math.max(body.clientWidth - PANEL, 200);
    this.radius = Math.min(Math.max(70 / Math.sqrt(this.nodes.length), 2.5), 7);
    const kinds = unique(this.nodes.map((node) => node.kind));
    const colours = spec.colour === null ? new Map([["", PALETTE[0]]]) : coloursOf(kinds, spec.colours);
    const key = this.key(kinds.length > MOST_KEYS ? [] : kinds.filter(Boolean), colours);
    for (const node of this.nodes) {
      const hover = shape("title", {}, [node.name, ...node.facts].join("\n"));
      node.circle = shape(
        "circle",
        { r: this.radius, fill: colours.get(node.kind), stroke: "white", "stroke-width": 0.8 },
        hover,
      );
      node.circle.dataset.node = node.name;
    }
    this.lines = shape("path", { stroke: "#bcc6d1", "stroke-width": this.edges.length > 1000 ? 0.5 : 1, fill: "none" });
    this.chosenLines = shape("path", { stroke: INK, "stroke-width": 1.4, fill: "none" });
    const halo = { stroke: "white", "stroke-width": 3, "paint-order": "stroke", "stroke-linejoin": "round" };
    this.labels = shape("g", { "text-anchor": "middle", fill: INK, "pointer-events": "none", ...halo });
    const layers = [this.lines, this.chosenLines, ...this.nodes.map((node) => node.circle).reverse(), this.labels, key];
    this.svg = shape(
      "svg",
      { width: this.width, height: HEIGHT, "font-size": LABEL_SIZE, "font-family": FONT },
      ...layers,
    );
    this.svg.onpointerdown = (event) => this.grab(event);

    this.search = element("input", {
      type: "search",
      placeholder: "Find in the network",
      ariaLabel: "Find in the network",
      oninput: () => this.find(),
    });
    this.list = element("div");
    const panel = element("div", { className: "neighbours" }, this.search, this.list);
    panel.style.height = `${HEIGHT}px`;
    body.append(element("div", { className: "graph" }, this.svg, panel));
    const actions = [
      button("+", () => this.zoom(1.6), "Zoom in"),
      button("−", () => this.zoom(1 / 1.6), "Zoom out"),
      button("Reset", () => this.reset()),
    ];
    figure.querySelector(".actions").append(...actions);
    addPictureButtons(
      figure,
      () => fullTitle(spec.title, place),
      () => [this.svg],
    );
    this.reset();
  }

  /** The key along the bottom. It sets the height that is left for the graph. */
  key(kinds, colours) {
    let [x, y] = [14, 12];
    const entries = kinds.flatMap((kind) => {
      const text = shortened(kind, 32);
      if (x + textWidth(text) + 10 > this.width) [x, y] = [14, y + 17];
      const entry = [
        shape("rect", { x: x - 5, y: y - 5, width: 10, height: 10, rx: 5, fill: colours.get(kind) }),
        shape("text", { x: x + 9, y: y + 4, fill: INK }, text),
      ];
      x += textWidth(text) + 26;
      return entry;
    });
    this.height = HEIGHT - (kinds.length ? y + 12 : 0);
    return shape(
      "g",
      { transform: `translate(0 ${this.height})` },
      shape("rect", { width: this.width, height: HEIGHT, fill: "white" }),
      ...entries,
    );
  }

  reset() {
    const spans = [0, 1].map((axis) =>
      this.nodes.reduce(
        ([low, high], { home }) => [Math.min(low, home[axis]), Math.max(high, home[axis])],
        [Infinity, -Infinity],
      ),
    );
    const sides = [this.width, this.height];
    const scale = Math.min(...spans.map(([low, high], axis) => (sides[axis] - 2 * MARGIN) / (high - low || 1e-9)));
    for (const node of this.nodes)
      [node.x, node.y] = spans.map(
        ([low, high], axis) => sides[axis] / 2 + scale * (node.home[axis] - (low + high) / 2),
      );
    this.search.value = "";
    this.choose(null);
  }

  zoom(factor) {
    const { x, y } = this.chosen ?? { x: this.width / 2, y: this.height / 2 };
    for (const node of this.nodes)
      [node.x, node.y] = [this.width / 2 + factor * (node.x - x), this.height / 2 + factor * (node.y - y)];
    this.draw();
  }

  find() {
    const query = this.search.value.trim().toLowerCase();
    const matching = query ? this.nodes.filter((node) => node.name.toLowerCase().includes(query)) : [];
    const found = matching.find((node) => node.name.toLowerCase() === query) ?? matching[0];
    this.choose(found ?? null);
    if (query && !found) this.list.replaceChildren("It is not in this network.");
    if (found && (found.x < 0 || found.x > this.width || found.y < 0 || found.y > this.height)) this.zoom(1);
  }

  /** A drag moves a node or the whole graph. A click chooses a node, and a second one opens its card. */
  grab(down) {
    const node = this.nodes.find(({ circle }) => circle === down.target);
    let last = down;
    this.svg.setPointerCapture(down.pointerId);
    this.svg.onpointermove = (event) => {
      if (last === down && Math.hypot(event.x - down.x, event.y - down.y) < 3) return;
      for (const moved of node ? [node] : this.nodes)
        [moved.x, moved.y] = [moved.x + event.x - last.x, moved.y + event.y - last.y];
      last = event;
      this.draw();
    };
    this.svg.onlostpointercapture = () => {
      this.svg.onpointermove = null;
      if (last !== down) return;
      if (node && node === this.chosen) openCard(node.name);
      this.search.value = node?.name ?? "";
      this.choose(node ?? null);
    };
  }

  choose(node) {
    this.chosen = node;
    const soft = (text) => element("span", { className: "soft" }, text);
    if (node) {
      const neighbours = node.links.map((edge) =>
        element("p", {}, link(edge.node.name), soft(edge.facts().join("; "))),
      );
      const count = counted(unique(node.links.map((edge) => edge.node)).length, "neighbour");
      this.list.replaceChildren(
        element("h3", {}, link(node.name)),
        ...node.facts.map(soft),
        element("p", {}, element("strong", {}, count)),
        ...neighbours,
      );
    } else {
      const size = `${counted(this.nodes.length, "node")} and ${counted(this.edges.length, "edge")}.`;
      this.list.replaceChildren(
        element("p", {}, size),
        soft(
          "Click a node for its neighbours, and again for its card. Drag a node to move it. Zoom in for more names.",
        ),
      );
    }
    this.draw();
  }

  draw() {
    const path = (edges) =>
      edges.map(([a, b]) => `M${a.x.toFixed(1)} ${a.y.toFixed(1)}L${b.x.toFixed(1)} ${b.y.toFixed(1)}`).join("");
    const near = new Set(this.chosen ? [this.chosen, ...this.chosen.links.map((edge) => edge.node)] : this.nodes);
    this.lines.setAttribute("d", path(this.edges));
    this.chosenLines.setAttribute("d", path(this.chosen?.links.map((edge) => [this.chosen, edge.node]) ?? []));
    for (const node of this.nodes) {
      const attributes = {
        cx: node.x.toFixed(1),
        cy: node.y.toFixed(1),
        r: this.radius + (node === this.chosen ? 3 : 0),
        opacity: near.has(node) ? 1 : 0.25,
      };
      for (const [name, value] of Object.entries(attributes)) node.circle.setAttribute(name, value);
    }
    const points = [...near].map(({ x, y, name }) => ({ x, y, text: shortened(name, 24) }));
    const placed = placeLabels(points, this.width, this.height, [this.radius], MOST_LABELS);
    this.labels.replaceChildren(
      ...placed.map(({ x, y, dx, dy, text }) => shape("text", { x: x + dx, y: y + dy + 4 }, text)),
    );
  }
}

export function mountNetwork(figure, spec, place) {
  return new Network(figure, spec, place);
}
