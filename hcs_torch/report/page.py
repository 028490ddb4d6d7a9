"""The page: one file that holds the report, its data and its scripts."""

import base64
from collections.abc import Mapping
from importlib import resources, util
from pathlib import Path, PurePath
from typing import Any

import jinja2

from hcs_torch.errors import some
from hcs_torch.ledger import STATUSES, LeftOut
from hcs_torch.options import as_typed
from hcs_torch.report.contents import Contents, Place
from hcs_torch.report.glossary import Terms
from hcs_torch.report.parts import Report
from hcs_torch.report.store import pack

MOST_BYTES = 11_900_000  # of the page, which then still goes by e-mail and opens in a moment
MOST_LISTED = 40  # things left out for one reason; run.json has them all
MOST_FOUND = 2000  # of those, that the search box knows


def render(title: str, report: Report, record: Mapping[str, Any]) -> str:
    """The whole page: the checks and the summary, the ``report``, then what was left out and how the run was made."""
    contents = Contents(report.columns)
    left_out = [LeftOut(entry["kind"], entry["reason"], entry["items"]) for entry in record["left_out"]]
    page = _template(Terms(report.terms)).render(
        title=title,
        record=record,
        checks=sorted(record["checks"], key=lambda check: -STATUSES.index(check["status"])),
        sections=[(each.title, contents.nodes(each.parts, Place())) for each in report.sections if each.parts],
        cards=[contents.cards(cards) for cards in report.cards if len(cards.frame)],
        methods=f"{report.methods} {_provenance(record)}".strip(),
        settings={key: value for key, value in record["config"].items() if value not in (None, [], {})},
        left_out=left_out,
        most_listed=MOST_LISTED,
    )
    plotly = _plotly()
    reasons = [(entry.kind, entry.reason, entry.items[:MOST_FOUND]) for entry in left_out]
    room = MOST_BYTES - len(page.encode(errors="replace")) - len(plotly.encode())
    data = pack(contents.tables, {"specs": contents.specs, "left_out": reasons}, room)
    # The data come first, so that they are unpacked while plotly loads.
    scripts = f'<script type="text/plain" id="data">{data}</script>\n<script type="module" async>import "page"</script>'
    return f"{page}\n{scripts}\n<script>{plotly}</script>\n</body>\n</html>\n"


def _template(terms: Terms) -> jinja2.Template:
    """The page's frame, with its style and our scripts."""
    files = resources.files("hcs_torch.report.browser")
    modules = {file.name[:-3]: _module(file.read_bytes()) for file in files.iterdir() if file.name.endswith(".js")}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"setting": as_typed, "explained": terms}
    environment.globals |= {"style": (files / "page.css").read_text("utf-8"), "modules": modules}
    return environment.from_string((files / "page.html").read_text("utf-8"))


def _module(source: bytes) -> str:
    return f"data:text/javascript;base64,{base64.b64encode(source).decode()}"


def _plotly() -> str:
    package = util.find_spec("plotly")  # for its script alone: importing it would take longer than the whole report
    assert package and package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def _provenance(record: Mapping[str, Any]) -> str:
    """The sentences of the methods that every run has: the software, and the files besides the measurements."""
    versions, sources = record["versions"], dict[str, list[str]]()
    for file in record["inputs"]:
        if file["key"] != "input":
            sources.setdefault(file["key"].replace("_", " "), []).append(PurePath(file["path"]).name)
    text = f"The analysis was run with hcs_torch {versions['hcs_torch']} (PyTorch {versions['torch']})"
    named = ", and ".join(f"{key} from {some(names, 8)}" for key, names in sources.items())
    return f"{text}, with {named}." if named else f"{text}."
