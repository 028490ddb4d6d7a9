// Pictures with labels, scale bars, and outlines that switch off. A click enlarges one.
import { exact, formatted, rowsIn, values } from "data";
import { button, element } from "dom";
import { link } from "names";

const ROWS_AT_ONCE = 12;

/** A bar of a round length, up to a third of the picture's ``width``. */
function scaleBar(width, unit) {
  const power = 10 ** Math.floor(Math.log10(width / 3));
  const length = power * [5, 2, 1].find((step) => step * power <= width / 3);
  const bar = element("span", { className: "scale" }, `${formatted(length)} ${unit}`);
  bar.style.width = `${(100 * length) / width}%`;
  return bar;
}

function tile({ frame, unit }, row) {
  const [source, outlines, width] = ["picture", "outlines", "width"].map((name) => values(frame, name)?.[row]);
  const label = exact(frame, "label", row);
  const picture = element("div", { className: "picture" });
  if (source) picture.append(element("img", { src: source, alt: label }));
  if (outlines) picture.append(element("img", { src: outlines, alt: "", className: "outlines" }));
  if (source && width > 0) picture.append(scaleBar(width, unit));
  const made = element("div", {}, picture, link(label));
  picture.onclick = () => made.classList.toggle("large");
  return made;
}

export function mountGallery(figure, spec, place) {
  const rows = rowsIn(spec.frame, place);
  const grid = element("div", { className: "pictures" });
  grid.style.gridTemplateColumns = `repeat(${spec.across}, minmax(0, 1fr))`;
  const showMore = () => {
    grid.append(
      ...rows
        .slice(grid.children.length, grid.children.length + ROWS_AT_ONCE * spec.across)
        .map((row) => tile(spec, row)),
    );
    more.hidden = grid.children.length === rows.length;
  };
  const more = button("Show more", showMore);
  showMore();
  figure.querySelector(".body").append(grid, more);
  if (values(spec.frame, "outlines")) {
    const box = element("input", {
      type: "checkbox",
      checked: true,
      onchange: () => grid.classList.toggle("plain", !box.checked),
    });
    figure.querySelector(".actions").append(element("label", { className: "soft" }, box, " Outlines"));
  }
}
