"""The experiment ``images``: from a microscope's folder to the features of single cells and wells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.io.files import MODEL_SUFFIXES, TABLE_SUFFIXES
from hcs_torch.io.walk import STORE, files_below, is_store
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig
from hcs_torch.run.keys import NameList, PathName, Paths, RunKeys, TableSource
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
        "a folder of images, an OME-Zarr plate, a glob, or a table of files (default: a simulated plate)",
        files=(*IMAGES, ".xml", ".mlf", ".ome", ".c01", ".dib", STORE),
    )
    layout: Any = option(None, "what is in each well: tables or grids", files=True)
    masks: Any = option(None, "label images of the nuclei, named as the images (default: segment)", files=IMAGES)
    segmentation_model: Any = option(None, "weights for the network, tuned on your own masks", files=MODEL_SUFFIXES)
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
        if self.segmentation_model is not None and (self.masks is not None or self.segmentation != "network"):
            other = "masks" if self.masks is not None else f"segmentation={self.segmentation}"
            raise InputError(f"segmentation_model would not be used with {other}; give one of them")

    def bulk(self, files: Files) -> Files:
        """The images and masks; also those that a table or an index lists, where the input is only that."""
        found = {key: files[key] for key in ("input", "masks") if key in files}
        given = files.get("input", [])
        stores = [path for path in given if is_store(path)]
        if chunks := [chunk for store in stores if store.is_dir() for chunk in files_below(store)]:
            found["chunks"] = chunks
        endings = {path.suffix.lower() for path in given}
        if self.input is None or ((stores or endings & {*IMAGES}) and not endings & {*TABLE_SUFFIXES}):
            return found
        return {**found, "listed images": self.program(Ledger()).listed_images(self, files)}

    def analyse_into(self, staging: Path, files: Files, ledger: Ledger) -> Outcome:
        """Write the cells to ``staging`` as they come."""
        return self.program(ledger).analyse_into(self, staging, files, ledger)


class ImagesKeys(RunKeys, total=False):
    """The keys of :func:`images`."""

    nuclei: str | int | None
    markers: NameList | Iterable[int] | None
    cytoplasm: str | int | None
    segmentation: Literal["network", "wavelet"]
    segmentation_model: PathName | None
    diameter: float | None
    territory: Literal["edge", "centre"]
    illumination: bool
    exclude_flaws: bool
    positive: Mapping[str, float]
    negative_controls: NameList
    masks: Paths | None
    pattern: str | None
    planes: Literal["auto", "z", "channels"]
    save_masks: bool
    vignettes: bool
    shard: int
    shards: int


@with_settings(ImagesConfig)
def images(
    input: "TableSource | None" = None, layout: "TableSource | None" = None, **settings: Unpack[ImagesKeys]
) -> "ImagesResult":
    """Segment and measure the fields of a screen, as ``hcs-torch experiment=images`` does.

    ``input`` is a folder, a glob, or a table of files as a path or DataFrame; ``layout`` is a path or DataFrame.
    The result has ``cells``, ``wells``, ``fields`` and ``plates``. Nothing is kept on disk unless ``out`` is given.
    Without ``input``, a simulated plate is measured.
    """
    return result_of(ImagesConfig, {"input": input, "layout": layout, **settings})
