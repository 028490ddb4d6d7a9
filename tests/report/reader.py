"""A report in Chromium, used as a reader would use it."""

from pathlib import Path

SMALLEST_LABEL = 10  # pixels
TRIED_OPTIONS = 3  # of each menu

# Labels that are too small, and pairs that cover each other. A turned label is measured along its own axes.
FLAWS = """([within, smallest]) => {
  const flaws = [];
  for (const figure of document.querySelectorAll(`${within} figure`)) {
    const title = figure.querySelector("h3")?.textContent;
    const labels = [...figure.querySelectorAll("svg text")].filter((text) => text.textContent.trim()
      && text.checkVisibility({ opacityProperty: true, visibilityProperty: true }) && text.getBBox().width);
    const boxes = labels.map((text) => {
      const [{ x, y, width, height }, matrix] = [text.getBBox(), text.getScreenCTM()];
      const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(matrix.a, matrix.b);
      if (size > 0 && size < smallest - 0.05) flaws.push(`${title}: "${text.textContent}" is ${size.toFixed(1)} px`);
      return [[1, 2], [width - 1, 2], [width - 1, height - 2], [1, height - 2]].map(
        ([right, down]) => new DOMPoint(x + right, y + down).matrixTransform(matrix));
    });
    const apart = (a, b) => [a, b].some((box) => [1, 3].some((corner) => {
      const [right, down] = [box[corner].x - box[0].x, box[corner].y - box[0].y];
      const along = (points) => points.map(({ x, y }) => x * right + y * down);
      return Math.max(...along(a)) <= Math.min(...along(b)) || Math.max(...along(b)) <= Math.min(...along(a));
    }));
    boxes.forEach((box, at) => {
      const other = boxes.findIndex((each, index) => index > at && !apart(box, each));
      if (other >= 0) flaws.push(`${title}: "${labels[at].textContent}" covers "${labels[other].textContent}"`);
    });
  }
  const frame = document.querySelector(within === "main" ? "html" : within);
  return frame.scrollWidth > frame.clientWidth ? [...flaws, "the page scrolls sideways"] : flaws;
}"""


def open_chromium(driver, path):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    return driver.chromium.launch(executable_path=path, args=quiet)


class Reader:
    """Wraps a Playwright ``page`` that shows a report."""

    def __init__(self, page):
        self.page = page

    def wait(self):
        """Until all that is shown has been drawn."""
        self.page.wait_for_function("document.body.matches('.ready') && !document.querySelector('[aria-busy=true]')")

    def part(self, title, within="main"):
        """The first table, figure, map, network or gallery whose title holds ``title``."""
        return self.page.locator(f"{within} figure", has=self.page.locator(".head", has_text=title)).first

    def rows(self, title, within="main"):
        """The cells that a table shows, as lists of text."""
        rows = self.part(title, within).locator("tbody tr")
        return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")

    def choose(self, title, option):
        """Choose ``option`` in the first menu called ``title``."""
        self.page.locator(".choice > label", has_text=title).first.locator("select").select_option(option)
        self.wait()

    def look_up(self, name):
        """Type ``name`` into the box at the top and press Enter: the text of its card."""
        box = self.page.locator("input[type=search]").first
        box.fill(name)
        box.press("Enter")
        return self.card()

    def card(self):
        """The text of the card, once it is open and drawn."""
        self.page.locator("#card").wait_for()
        self.wait()
        return self.page.locator("#card").inner_text()

    def save(self, title, button, within="main"):
        """Press a part's ``button``: the name and the bytes of the file."""
        with self.page.expect_download() as download:
            self.part(title, within).get_by_role("button", name=button).click()
        return download.value.suggested_filename, Path(download.value.path()).read_bytes()

    def flaws(self, within="main"):
        """In what is shown now: unexplained columns, and labels that are too small or overlap."""
        bare = self.page.locator(f"{within} [data-column]:not([title])")
        names = bare.evaluate_all("cells => cells.map(cell => cell.dataset.column)")
        unexplained = [f"the column {name} is not explained" for name in names]
        return unexplained + self.page.evaluate(FLAWS, [within, SMALLEST_LABEL])

    def assert_readable(self, *names):
        """No :meth:`flaws` on the page, under the first options of each menu, or on the cards of ``names``."""
        flaws, menus, at = self.flaws(), self.page.locator("main .choice > label > select"), 0
        while at < menus.count():
            count = min(menus.nth(at).locator("option").count(), TRIED_OPTIONS)
            for option in reversed(range(count if count > 1 else 0)):
                menus.nth(at).select_option(index=option)
                self.wait()
                flaws += self.flaws()
            at += 1
        for name in names:
            self.look_up(name)
            flaws += self.flaws("#card") if self.page.locator("#card article").count() else [f"{name} has no card"]
        self.page.keyboard.press("Escape")
        assert not flaws, "\n".join(dict.fromkeys(flaws))

    def screenshot(self, path, *, whole=False):
        """A picture of the window, or of the ``whole`` page."""
        self.page.screenshot(path=path, full_page=whole)
