"""Usage: .venv/bin/python scripts/pictures.py [EXPERIMENT ...]. Retakes the guides' pictures from the demos' reports.

A guide names its figure in the picture's text, as in ``![Volcano plot](pictures/hitselect.png)``. The README's
picture is the top of the report of mram.
"""

import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import sync_playwright

import hcs_torch
from hcs_torch.experiments import EXPERIMENTS

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLOURS = 128  # a palette makes the files a third of the size
sys.path.insert(0, str(DOCS.parent))
from tests.report.reader import Reader, open_chromium  # noqa: E402


def shrink(picture: Path) -> None:
    """Save it again with few colours."""
    Image.open(picture).convert("RGB").quantize(COLOURS).save(picture, optimize=True)
    print(picture)


with sync_playwright() as driver, TemporaryDirectory() as scratch, chdir(scratch):
    page = open_chromium(driver, shutil.which("chromium")).new_page(viewport={"width": 1100, "height": 900})
    (DOCS / "pictures").mkdir(exist_ok=True)
    for name in sys.argv[1:] or EXPERIMENTS:
        getattr(hcs_torch, name)(out=name, progress=False)  # a report shows its folder as it was given
        page.goto(Path(scratch, name, "report.html").as_uri())
        reader = Reader(page)
        if name == "mram":
            reader.wait()
            page.screenshot(path=DOCS / "report.png")
            shrink(DOCS / "report.png")
        for title, picture in re.findall(r"!\[(.*?)\]\((pictures/.*?)\)", (DOCS / f"{name}.md").read_text()):
            reader.wait()
            reader.part(title).scroll_into_view_if_needed()
            reader.wait()
            reader.part(title).screenshot(path=DOCS / picture)
            shrink(DOCS / picture)
