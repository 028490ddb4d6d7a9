// Saving tables and figures as files, under their own names.
import { button, shape } from "dom";

const PNG_SCALE = 3;
const FORMULA = /^'*[-=+@\t\r]/;

export function download(name, ending, content) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = `${
    name
      .replace(/[^\p{L}\p{N}.+-]+/gu, "_")
      .replace(/^[_.]+|_+$/g, "")
      .slice(0, 120) || "report"
  }.${ending}`;
  link.click();
}

/** Text that a spreadsheet will not run. */
export function inert(text) {
  return FORMULA.test(text) ? `'${text}` : text;
}

export function csvCell(text) {
  return /[",;\t\r\n]/.test(text) ? `"${inert(text).replaceAll('"', '""')}"` : inert(text);
}

/** A part's title with the card and the options that it is shown under. */
export function fullTitle(title, place) {
  return [title, place.card, ...place.options].filter(Boolean).join(", ");
}

/** Drawings side by side under a title, as one SVG. */
export function titled(title, drawings) {
  const sizes = drawings.map((drawing) => ["width", "height"].map((side) => Number(drawing.getAttribute(side))));
  const sheet = shape(
    "svg",
    { "font-family": "sans-serif" },
    shape("rect", { width: "100%", height: "100%", fill: "white" }),
  );
  sheet.append(shape("text", { x: 12, y: 24, "font-size": 15, "font-weight": 600 }, title));
  let left = 12;
  drawings.forEach((drawing, at) => {
    sheet.append(shape("g", { transform: `translate(${left} 36)` }, drawing.cloneNode(true)));
    left += sizes[at][0] + 12;
  });
  sheet.setAttribute("width", Math.max(left, 24 + 9 * title.length));
  sheet.setAttribute("height", 48 + Math.max(...sizes.map((size) => size[1])));
  return sheet;
}

/** Buttons that save as SVG and PNG. ``drawings`` gives the SVG elements as they are now. */
export function addPictureButtons(figure, title, drawings) {
  const source = async () => new XMLSerializer().serializeToString(titled(title(), await drawings()));
  const savePng = async () => {
    const image = new Image();
    image.src = URL.createObjectURL(new Blob([await source()], { type: "image/svg+xml" }));
    await image.decode();
    const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    download(title(), "png", await canvas.convertToBlob());
  };
  const saveSvg = async () => download(title(), "svg", await source());
  figure.querySelector(".actions").append(button("SVG", saveSvg, "Save as SVG"), button("PNG", savePng, "Save as PNG"));
}
