"""The settings of the plate stage. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from hcs_torch.options import Names, Options, option
from hcs_torch.run.keys import NameList, RunKeys

Normalisation = Literal["auto", "samples", "controls", "bscore", "none"]
Centre = Literal["auto", "samples", "controls"]
FASTA_SUFFIXES = (".fa", ".fasta", ".fna", ".fas", ".txt")


@dataclass(frozen=True, kw_only=True)
class PlateOptions(Options):
    """How to read, check and correct plates. An experiment's options inherit these."""

    COLUMNS: ClassVar[Names] = (
        *("plate", "well", "row", "column", "time", "condition", "dose", "field"),
        *("gene", "treatment", "reagent", "sequence", "role", "replicate", "library_plate"),
    )

    layout: Any = option(None, "each well's gene, reagent and role: tables, grids or cellHTS2's files", files=True)
    features: Names = option((), "feature columns, by name or glob (default: every measurement)")
    exclude_features: Names = option((), "feature columns to leave out, by name or glob")
    negative_controls: Names = option((), "genes or labels to take as negative controls")
    positive_controls: Names = option((), "genes or labels to take as positive controls")
    normalize: Normalisation = option(
        "auto",
        "auto corrects position and shares one scale; or each plate's own robust z against its samples or its "
        "negative controls, its B-score, or nothing",
    )
    centre: Centre = option("auto", "the wells that mark no effect (auto: the samples, unless most are active)")
    position: bool = option(True, "under normalize=auto, remove edge, row and column effects where there are any")
    keep_plates: Names = option((), "plates to use even if they fail, by name or glob")
    drop_plates: Names = option((), "plates to leave out, by name or glob")


class PlateKeys(RunKeys, total=False):
    """The keys of :class:`PlateOptions`, but for ``layout``, which the functions name themselves."""

    features: NameList
    exclude_features: NameList
    negative_controls: NameList
    positive_controls: NameList
    normalize: Normalisation
    centre: Centre
    position: bool
    keep_plates: NameList
    drop_plates: NameList
