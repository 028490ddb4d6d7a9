// Placing names beside points so that none covers another.

export const LABEL_SIZE = 11;
export const FONT = "system-ui, sans-serif";
const HEIGHT = LABEL_SIZE + 4;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${LABEL_SIZE}px ${FONT}`;

export function textWidth(text) {
  return ruler.measureText(text).width + 4;
}

/** The first ``most`` of ``points`` ({x, y, text} in pixels) that have room, each with its label's centre (dx, dy). */
export function placeLabels(points, width, height, gap, most = Number.POSITIVE_INFINITY) {
  const inside = points.filter(({ x, y }) => x >= 0 && x <= width && y >= 0 && y <= height).slice(0, most);
  const taken = [];
  const placed = [];
  for (const point of inside) {
    const half = textWidth(point.text) / 2;
    const [side, up] = [half + gap, HEIGHT / 2 + gap];
    const isFree = ([dx, dy]) => {
      const [x, y] = [point.x + dx, point.y + dy];
      if (x < half || x > width - half || y < HEIGHT / 2 || y > height - HEIGHT / 2) return false;
      return taken.every((box) => Math.abs(box.x - x) >= box.half + half || Math.abs(box.y - y) >= HEIGHT);
    };
    const coversNoPoint = ([dx, dy]) =>
      inside.every(({ x, y }) => Math.abs(point.x + dx - x) > half || Math.abs(point.y + dy - y) > HEIGHT / 2);
    const free = [
      [side, 0],
      [-side, 0],
      [0, -up],
      [0, up],
      [side, -up],
      [-side, -up],
      [side, up],
      [-side, up],
    ].filter(isFree);
    const spot = free.find(coversNoPoint) ?? free[0];
    if (!spot) continue;
    taken.push({ x: point.x + spot[0], y: point.y + spot[1], half });
    placed.push({ ...point, dx: spot[0], dy: spot[1] });
  }
  return placed;
}
