"""The contrasts of a run, from ``control`` and ``treated`` or from a design table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, matching, select
from hcs_torch.tables.values import as_numbers, as_text

DESIGN_COLUMNS = {
    "contrast": ("contrast", "comparison"),
    "control": ("control", "controls", "reference", "ctrl"),
    "treated": ("treated", "treatment", "treatments", "test"),
    "sample": ("sample", "samples", "samplename", "sampleid"),
    "condition": ("condition", "role", "group", "treatment"),
}
LONGEST_NAME = 60  # of a contrast that is named after its samples


@dataclass(frozen=True)
class Contrast:
    """Treated samples, and the controls that they are set against."""

    name: str
    control: list[str]
    treated: list[str]

    def __post_init__(self) -> None:
        if both := [name for name in self.treated if name in self.control]:
            raise InputError(
                f"{some(map(repr, both))} is both a control and treated in the contrast {self.name!r}; "
                "take it out of one"
            )


def plan(samples: list[str], design: pd.DataFrame | None, options: HitselectOptions, ledger: Ledger) -> list[Contrast]:
    """The contrasts among ``samples``."""
    if design is not None:
        if options.treated or options.separate:
            raise InputError(f"design and {'treated' if options.treated else 'separate'} are both set; set only one")
        return _from_design(design, samples, options.control)
    if not options.control:
        raise InputError(
            f"no control is named; set control= and treated= to some of the samples {some(samples, 12)}, or set design="
        )
    control = _named(samples, options.control, "control")
    treated = _named(samples, options.treated, "treated") or [name for name in samples if name not in control]
    if not treated:
        raise InputError(f"control names every sample ({some(samples)}); leave some to be the treated ones")
    if options.separate:
        return [Contrast(name, control, [name]) for name in treated]
    if not options.treated and len(treated) > 1:
        ledger.note(f"treated is not set, so these count as replicates of one treatment: {some(treated, 12)}.")
    return [Contrast(_title(control, treated), control, treated)]


def _named(samples: list[str], patterns: Iterable[str], key: str) -> list[str]:
    """The samples that ``patterns`` name. One that is no sample's name may be a list, as MAGeCK takes them."""
    parts = [[text] if matching(samples, text) else re.split("[,;|]", text.strip("[]")) for text in patterns]
    return select(samples, [part for listed in parts for part in listed if part.strip()], key, "sample")


def _title(control: list[str], treated: list[str]) -> str:
    def side(names: list[str]) -> str:
        joined = "+".join(names)
        return joined if len(joined) <= LONGEST_NAME or len(names) == 1 else f"{names[0]}+{len(names) - 1} more"

    return f"{side(treated)} vs {side(control)}"


def _from_design(design: pd.DataFrame, samples: list[str], control: Sequence[str]) -> list[Contrast]:
    found = {role: names[0] for role, usual in DESIGN_COLUMNS.items() if (names := candidates(design.columns, usual))}
    if "sample" not in found and (names := candidates(design.columns, ("name", "label"))):
        found.setdefault("contrast", names[0])
    text = pd.DataFrame({role: as_text(design[name]) for role, name in found.items()})
    if "sample" in text and "condition" in text and "contrast" in text:
        role = text["condition"].str.casefold().replace("treatment", "treated")
        if len(odd := role[~role.isin(["control", "treated"])]):
            raise InputError(
                f"design, row {odd.index[0]}: {odd.iloc[0]!r} is no role in a contrast; write control or treated"
            )
        sides = {side: text["sample"].where(role == side, "") for side in ("control", "treated")}
        contrasts = _by_row(text.assign(**sides), samples, control)
    elif "sample" in text and "condition" in text:
        contrasts = _by_condition(text, samples, control)
    elif "sample" in text:
        contrasts = _from_matrix(text["sample"], design.drop(columns=found["sample"]), samples)
    elif "treated" in text:
        contrasts = _by_row(text, samples, control)
    else:
        raise InputError(
            f"design has the columns {some(design.columns)}; it needs contrast, control and treated, "
            "or sample and condition"
        )
    if not contrasts:
        raise InputError("design names no treated sample; add one")
    return contrasts


def _in_rows(samples: list[str], cells: pd.Series) -> list[str]:
    """The samples that ``cells``, a part of a design's column, name."""
    names = {
        name for row, cell in cells.items() for name in _named(samples, [cell], f"design, row {row}: {cells.name}")
    }
    return [name for name in samples if name in names]


def _by_row(text: pd.DataFrame, samples: list[str], shared: Sequence[str]) -> list[Contrast]:
    """A row a contrast; rows with one name are its replicates."""
    blank = pd.Series("", text.index, dtype=object)
    text = text.assign(control=text.get("control", blank), contrast=text.get("contrast", blank))
    contrasts: dict[str, Contrast] = {}
    keys = [name or f"\0{at}" for at, name in enumerate(text["contrast"])]
    for _, rows in text.groupby(pd.Series(keys, text.index), sort=False):
        control = _in_rows(samples, rows["control"]) or _named(samples, shared, "control")
        treated = _in_rows(samples, rows["treated"])
        if not control or not treated:
            remedy = "treated sample; name one" if control else "control; name one there, or set control="
            raise InputError(f"design, row {rows.index[0]}, has no {remedy}")
        name = rows["contrast"].iloc[0] or _title(control, treated)
        if name in contrasts:
            raise InputError(f"design, row {rows.index[0]}, repeats the contrast {name!r}; remove or rename it")
        contrasts[name] = Contrast(name, control, treated)
    return list(contrasts.values())


def _by_condition(text: pd.DataFrame, samples: list[str], control: Sequence[str]) -> list[Contrast]:
    """A row a sample; each condition is set against the one that ``control`` names."""
    named = text[text["condition"] != ""].groupby("condition", sort=False)["sample"]
    groups = {str(name): _in_rows(samples, cells) for name, cells in named}
    if not control:
        raise InputError(f"design lists conditions; set control= to one of {some(groups, 12)}")
    chosen = select(groups, control, "control", "condition of the design")
    controls = list(dict.fromkeys(sample for name in chosen for sample in groups[name]))
    return [Contrast(name, controls, treated) for name, treated in groups.items() if treated and name not in chosen]


def _from_matrix(names: pd.Series, matrix: pd.DataFrame, samples: list[str]) -> list[Contrast]:
    """MAGeCK's design matrix of 0 and 1, where each sample is the baseline or has one condition."""
    flags = pd.DataFrame({name: as_numbers(matrix[name])[0] for name in matrix}, matrix.index)
    conditions = flags.loc[:, ~flags.eq(1).all()].eq(1)
    if not flags.isin([0, 1]).all(axis=None) or conditions.sum(axis=1).max() > 1 or conditions.any(axis=1).all():
        raise InputError(
            "design has a column of samples, so it needs a column named condition, or else columns of 0 and 1 "
            "with at most one condition a sample and none for the controls"
        )
    control = _in_rows(samples, names[~conditions.any(axis=1)])
    return [Contrast(name, control, _in_rows(samples, names[own])) for name, own in conditions.items() if own.any()]
