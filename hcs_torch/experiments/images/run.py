"""A run of ``images``: find the fields, measure them, and check the result."""

import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import torch

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.method.checks import check
from hcs_torch.experiments.images.options import Origin
from hcs_torch.experiments.images.pipeline import MASKS, Run
from hcs_torch.experiments.images.read.image_files import list_planes
from hcs_torch.experiments.images.read.weights import SHIPPED, read_network
from hcs_torch.experiments.images.report.sections import sections
from hcs_torch.experiments.images.report.summary import headline, summarise
from hcs_torch.experiments.images.source import Source
from hcs_torch.io.image_runs import CELLS
from hcs_torch.io.vignettes import PICTURES
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.morphology.network import NucleusNetwork
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import layout_of
from hcs_torch.tables.values import with_text_header

if TYPE_CHECKING:
    from hcs_torch.experiments.images.api import ImagesConfig


def analyse(config: "ImagesConfig", files: Files, ledger: Ledger) -> Outcome:
    """Measure in a temporary folder, and keep the cells in memory."""
    if config.save_masks:
        raise InputError("save_masks is set but out is not; set out to a folder")
    with tempfile.TemporaryDirectory() as folder:
        outcome = analyse_into(config, Path(folder), files, ledger)
        outcome.result.cells = pd.read_parquet(Path(folder, CELLS))
    return outcome


def analyse_into(config: "ImagesConfig", staging: Path, files: Files, ledger: Ledger) -> Outcome:
    """Measure as ``config`` says, and write the cells to ``staging`` as they come."""
    device = choose_device(config.device)
    origin = _origin(config, files)
    network = _network(origin, files, device)
    with ledger.stage("find fields"):
        layout = layout_of(config.layout, files, config.columns, ledger)
        source = Source(_given(config, files), layout, files.get("masks"), config, ledger)
    run = Run(source, config, network, device, staging, ledger)
    result = run()
    result.read_cells = partial(pd.read_parquet, staging.absolute().parent / CELLS)
    check(result, len(run.share), config, origin)
    return Outcome(
        result=result,
        files=table_files({"wells": result.wells, "fields": result.fields, "plates": result.plates}),
        summary=summarise(result),
        sections=partial(sections, result, config, source.channels, origin),
        figures=headline(result),
        written=[name for name in (CELLS, PICTURES, MASKS) if (staging / name).exists()],
    )


def listed_images(config: "ImagesConfig", files: Files) -> list[Path]:
    """The image files that the input's tables and indexes name."""
    planes = list_planes(_given(config, files), config.pattern, config.planes, (), Ledger())
    return [*map(Path, planes["path"].unique())]


def _given(config: "ImagesConfig", files: Files) -> list[Path] | pd.DataFrame:
    return files.get("input") or with_text_header(config.input, "input")


def _origin(config: "ImagesConfig", files: Files) -> Origin:
    if config.masks is not None:
        if "masks" not in files:
            raise InputError("masks must name files; save the label images as TIFF")
        return "masks"
    if config.segmentation_model is not None:
        if len(files.get("segmentation_model", ())) != 1:
            raise InputError("segmentation_model must name one .safetensors file")
        return "tuned network"
    return config.segmentation


def _network(origin: Origin, files: Files, device: torch.device) -> NucleusNetwork | None:
    if origin == "tuned network":
        return read_network(files["segmentation_model"][0], device)
    return read_network(SHIPPED, device) if origin == "network" else None
