"""The experiment ``images``: from a microscope's folder to the features of single cells and wells."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.io.files import TABLE_SUFFIXES
from hcs_torch.io.image_runs import CELLS
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.images.method.result import ImagesResult

IMAGES = (".tif", ".tiff", ".btf", ".tf8", ".png", ".bmp", ".jpg", ".jpeg")


@dataclass(frozen=True, kw_only=True)
class ImagesConfig(ImagesOptions, RunConfig):
    """Images: find the cells in a microscope's folder, and measure each."""

    NAME: ClassVar[str] = "images"
    TITLE: ClassVar[str] = "Images"
    DEMO: ClassVar[str] = "this is a simulated plate"
    RESUMES: ClassVar[bool] = True

    input: Any = option(
        None,
        "a folder of images, a glob, or a table of files (default: a simulated plate)",
        files=(*IMAGES, ".xml", ".mlf", ".c01", ".dib"),
    )
    layout: Any = option(None, "what is in each well: tables or grids", files=True)
    masks: Any = option(None, "label images of the nuclei, named as the images (default: segment)", files=IMAGES)
    pattern: str | None = option(None, "a regular expression for file names, with groups such as (?P<well>...)")
    planes: Literal["auto", "z", "channels"] = option("auto", "what a file's planes are, where it does not say")
    save_masks: bool = option(False, "write each field's nuclei as a label TIFF")
    vignettes: bool = option(True, "keep a small picture of each field, from which phenotypes shows cells")
    shard: int = option(0, "the share of the wells that this run measures, from 0", least=0)
    shards: int = option(1, "the number of runs that share the wells", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard >= self.shards:
            raise InputError(f"shard={self.shard} does not exist with shards={self.shards}; count shards from 0")

    def bulk(self, files: Files) -> Files:
        """The images and masks; also those that a table or an index lists, where the input is only that."""
        found = {key: files[key] for key in ("input", "masks") if key in files}
        endings = {path.suffix.lower() for path in files.get("input", ())}
        if self.input is None or (endings & {*IMAGES} and not endings & {*TABLE_SUFFIXES}):
            return found
        from hcs_torch.experiments.images.read.image_files import list_planes
        from hcs_torch.tables.values import with_text_header

        given = files.get("input") or with_text_header(self.input, "input")
        planes = list_planes(given, self.pattern, self.planes, (), Ledger())
        return {**found, "listed images": [*map(Path, planes["path"].unique())]}

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Measure in a temporary folder, and keep the cells in memory."""
        if self.save_masks:
            raise InputError("save_masks is set but out is not; set out to a folder")
        with tempfile.TemporaryDirectory() as folder:
            outcome = self.analyse_into(Path(folder), files, ledger)
            outcome.result.cells = _read_cells(Path(folder))
        return outcome

    def analyse_into(self, staging: Path, files: Files, ledger: Ledger) -> Outcome:
        """Find the fields, or simulate a plate, and write the cells to ``staging`` as they come."""
        with ledger.stage("import"):
            from hcs_torch.experiments.images.pipeline import MASKS, Run
            from hcs_torch.experiments.images.report.sections import sections
            from hcs_torch.experiments.images.report.summary import headline, summarise
            from hcs_torch.experiments.images.simulate import imaged_plate
            from hcs_torch.experiments.images.source import Source
            from hcs_torch.io.vignettes import PICTURES
            from hcs_torch.run.inputs import layout_of
            from hcs_torch.tables.values import with_text_header

        with tempfile.TemporaryDirectory() as scratch:
            with ledger.stage("find fields"):
                truth = imaged_plate(Path(scratch, "simulated"), seed=self.seed) if self.input is None else None
                layout = truth.layout if truth else layout_of(self.layout, files, self.columns, ledger)
                if self.masks is not None and "masks" not in files:
                    raise InputError("masks must name files; save the label images as TIFF")
                found = truth.files if truth else files.get("input") or with_text_header(self.input, "input")
                source = Source(found, layout, files.get("masks"), self, ledger)
            result = Run(source, self, staging, ledger)()
        home = staging.absolute().parent
        result.read_cells = lambda: _read_cells(home)
        tables = table_files({name: getattr(result, name) for name in ("wells", "fields", "plates")})
        written = [name for name in (CELLS, PICTURES, MASKS) if (staging / name).exists()]
        if result.fields.empty:
            return Outcome(result, tables, ["No field of this shard can be read."], list, headline(result), written)
        summary = summarise(result, truth, _read_cells(staging) if truth else None)
        report = partial(sections, result, self, "masks" in files)
        return Outcome(result, tables, summary, report, headline(result), written)


def _read_cells(folder: Path) -> Any:
    import pandas as pd

    return pd.read_parquet(folder / CELLS)


@with_settings(ImagesConfig)
def images(input: Any = None, layout: Any = None, **settings: Any) -> "ImagesResult":
    """Segment and measure the fields of a screen, as ``hcs-torch experiment=images`` does.

    ``input`` is a folder, a glob, or a table of files as a path or DataFrame; ``layout`` is a path or DataFrame.
    The result has ``cells``, ``wells``, ``fields`` and ``plates``. Nothing is kept on disk unless ``out`` is given.
    Without ``input``, a simulated plate is measured.
    """
    return result_of(ImagesConfig, {"input": input, "layout": layout, **settings})
