// A plotly figure in the page's style, which saves under its own name.
import { INK, PALETTE } from "colours";
import { button, element } from "dom";
import { FONT } from "labels";
import { openCard } from "names";
import { addPictureButtons, fullTitle } from "save";

const axis = {
  gridcolor: "#eef1f5",
  zerolinecolor: "#c5ced8",
  automargin: true,
  ticklabelstandoff: 3,
  title: { standoff: 8, font: { size: 12 } },
};
const template = {
  layout: {
    font: { family: FONT, size: 12, color: INK },
    colorway: PALETTE,
    margin: { l: 50, r: 16, t: 10, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", align: "left" },
    xaxis: axis,
    yaxis: axis,
  },
};
const config = { responsive: true, displayModeBar: false, showTips: false, showSendToCloud: false };

// Figures are drawn one at a time once plotly has loaded, so the page answers in between.
let queue = new Promise((resolve) => (window.Plotly ? resolve() : addEventListener("DOMContentLoaded", resolve)));
const pause = () => new Promise((resolve) => setTimeout(resolve));

/** Users' text for plotly, which would take it for markup. */
export function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%{", "%&#123;");
}

function openClicked({ points }) {
  openCard(String(points[0].customdata ?? ""));
  return false; // or a treemap would zoom in on the tile
}

async function asVectors(plot) {
  const data = plot.data.map((trace) => (trace.type === "scattergl" ? { ...trace, type: "scatter" } : trace));
  const size = { width: plot.clientWidth, height: plot.clientHeight };
  const source = await Plotly.toImage({ data, layout: plot.layout }, { format: "svg", imageDataOnly: true, ...size });
  return [new DOMParser().parseFromString(source, "image/svg+xml").documentElement];
}

/** Draw ``data`` in a figure. ``onView`` is called with the plot whenever its axes change, and a way to reset them. */
export function draw(figure, title, data, layout, onView = () => {}) {
  const plot = element("div", { className: "plot", ariaBusy: "true" });
  plot.style.height = `${layout.height ?? 320}px`;
  figure.querySelector(".body").append(plot);
  const show = () => Plotly.react(plot, data, { ...structuredClone(layout), template }, config);
  const viewed = (zoomed) => {
    resetButton.hidden = !zoomed;
    return onView(plot, zoomed, reset);
  };
  const reset = () => show().then(() => viewed(false));
  const resetButton = Object.assign(button("Zoom out", reset), { hidden: true });
  figure.querySelector(".actions").append(resetButton);
  addPictureButtons(
    figure,
    () => title,
    () => asVectors(plot),
  );

  const first = async () => {
    if (!plot.isConnected) return;
    await show();
    if (!plot.isConnected) return;
    plot.on("plotly_click", openClicked);
    plot.on("plotly_treemapclick", openClicked);
    plot.on("plotly_doubleclick", reset);
    plot.on("plotly_relayout", (change) => Object.keys(change).some((key) => key.includes(".range[")) && viewed(true));
    await viewed(false);
    plot.ariaBusy = null;
  };
  queue = queue.then(pause).then(first).catch(reportError);
}

export function mountFigure(figure, spec, place) {
  draw(figure, fullTitle(spec.title, place), spec.data, spec.layout);
}

/** Empty a container, and free what its figures hold. */
export function clear(container) {
  for (const plot of container.querySelectorAll(".plot:not([aria-busy])")) Plotly.purge(plot);
  container.replaceChildren();
}
