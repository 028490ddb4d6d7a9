// Placing names beside points so that none covers another.

export const LABEL_SIZE = 11;
export const FONT = "system-ui, sans-serif";
const AVOIDED = 400; // of the first points, which labels keep clear of where they can
const HEIGHT = LABEL_SIZE + 4;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${LABEL_SIZE}px ${FONT}`;

export function textWidth(text) {
  return ruler.measureText(text).width + 4;
}

/** The eight places around a point for a label that is ``half`` as wide to each side. */
function spotsAround(half, gap) {
  const [side, up] = [half + gap, HEIGHT / 2 + gap];
  const corners = [-up, up].flatMap((dy) => [side, -side].map((dx) => ({ dx, dy, gap })));
  return [
    ...[side, -side].map((dx) => ({ dx, dy: 0, gap })),
    ...[-up, up].map((dy) => ({ dx: 0, dy, gap })),
    ...corners,
  ];
}

/** Whether the line from a point to its ``label`` runs through the ``other`` label. */
function crosses(label, other) {
  return [0.2, 0.35, 0.5, 0.65, 0.8].some(
    (share) =>
      Math.abs(label.x + share * label.dx - other.x - other.dx) < other.half &&
      Math.abs(label.y + share * label.dy - other.y - other.dy) < HEIGHT / 2,
  );
}

/**
 * The first ``most`` of ``points`` ({x, y, text} in pixels) that have room, each with its label's centre (dx, dy) and
 * the nearest of the ``gaps`` at which the label covers no other, nor a line to one, and the fewest points.
 */
export function placeLabels(points, width, height, gaps, most) {
  const inside = points
    .filter(({ x, y }) => x >= 0 && x <= width && y >= 0 && y <= height)
    .slice(0, Math.max(most, AVOIDED));
  const placed = [];
  for (const point of inside.slice(0, most)) {
    const half = textWidth(point.text) / 2;
    const isFree = ({ dx, dy }) => {
      const [x, y] = [point.x + dx, point.y + dy];
      if (x < half || x > width - half || y < HEIGHT / 2 || y > height - HEIGHT / 2) return false;
      return placed.every(
        (box) => Math.abs(box.x + box.dx - x) >= box.half + half || Math.abs(box.y + box.dy - y) >= HEIGHT,
      );
    };
    const covered = ({ dx, dy }) =>
      inside.filter(({ x, y }) => Math.abs(point.x + dx - x) <= half && Math.abs(point.y + dy - y) <= HEIGHT / 2)
        .length;
    const isUncrossed = (spot) => {
      const label = { ...point, half, ...spot };
      return placed.every(
        (other) => !(spot.gap > gaps[0] && crosses(label, other)) && !(other.gap > gaps[0] && crosses(other, label)),
      );
    };
    const free = gaps.flatMap((gap) => spotsAround(half, gap)).filter((spot) => isFree(spot) && isUncrossed(spot));
    const counts = free.map(covered);
    if (free.length) placed.push({ ...point, half, ...free[counts.indexOf(Math.min(...counts))] });
  }
  return placed;
}
