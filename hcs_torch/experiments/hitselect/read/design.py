"""The contrasts of a run, from ``control`` and ``treated`` or from a design table."""

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.method.contrasts import ROLES, Contrast
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.experiments.hitselect.read.sample_sheet import contrasts_of_sheet
from hcs_torch.experiments.hitselect.read.samples import in_rows, named_samples, title
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates
from hcs_torch.tables.values import as_numbers, as_text

DESIGN_COLUMNS = {
    "contrast": ("contrast", "comparison"),
    "control": ("control", "controls", "reference", "ctrl"),
    "treated": ("treated", "treatment", "treatments", "test"),
    "initial": ("initial",),
    "sample": ("sample", "samples", "samplename", "sampleid"),
    "condition": ("condition", "role", "group", "treatment"),
}


def plan(samples: list[str], design: pd.DataFrame | None, options: HitselectOptions, ledger: Ledger) -> list[Contrast]:
    """The contrasts among ``samples``."""
    if design is None:
        return _from_keys(samples, options, ledger)
    if options.treated or options.separate:
        raise InputError(f"design and {'treated' if options.treated else 'separate'} are both set; set only one")
    contrasts = _from_design(design, samples, options, ledger)
    if not contrasts:
        raise InputError("design names no treated sample; add one")
    return contrasts


def _from_keys(samples: list[str], options: HitselectOptions, ledger: Ledger) -> list[Contrast]:
    if not options.control:
        raise InputError(
            f"no control is named; set control= and treated= to some of the samples {some(samples, 12)}, or set design="
        )
    control, treated, initial = (named_samples(samples, getattr(options, role), role) for role in ROLES)
    treated = treated or [name for name in samples if name not in (*control, *initial)]
    if not treated:
        raise InputError(f"control names every sample ({some(samples)}); leave some to be the treated ones")
    if options.separate:
        return [Contrast(name, control, [name], initial) for name in treated]
    if not options.treated and len(treated) > 1:
        ledger.note(f"treated is not set, so these count as replicates of one treatment: {some(treated, 12)}.")
    return [Contrast(title(control, treated), control, treated, initial)]


def _from_design(design: pd.DataFrame, samples: list[str], options: HitselectOptions, ledger: Ledger) -> list[Contrast]:
    found = _columns(design)
    text = pd.DataFrame({role: as_text(design[name]) for role, name in found.items()})
    first = found.get("sample", design.columns[0])
    if (flags := _flags(design.drop(columns=first), bool(options.control))) is not None:
        initial = named_samples(samples, options.initial, "initial")
        return _from_matrix(as_text(design[first]).rename("sample"), flags, samples, initial)
    if {"sample", "condition", "contrast"} <= found.keys():
        return _by_row(_with_roles(text), samples, options)
    if "sample" in found:
        used = [found[role] for role in ("sample", "condition") if role in found]
        further = pd.DataFrame({name: as_text(design[name]) for name in design if name not in used}, design.index)
        return contrasts_of_sheet(text, further, samples, options, ledger)
    if "treated" in found:
        return _by_row(text, samples, options)
    raise InputError(
        f"design has the columns {some(design.columns)}; it needs contrast, control and treated, "
        "or sample and condition"
    )


def _columns(design: pd.DataFrame) -> dict[str, str]:
    """The column of each role that the design has."""
    found = {role: names[0] for role, usual in DESIGN_COLUMNS.items() if (names := candidates(design.columns, usual))}
    if "sample" not in found and (names := candidates(design.columns, ("name", "label"))):
        found.setdefault("contrast", names[0])
    return found


def _flags(columns: pd.DataFrame, control_is_set: bool) -> pd.DataFrame | None:
    """``columns`` as numbers, if they are a design matrix. A sheet of conditions 0 and 1 has no column of ones."""
    flags = pd.DataFrame({name: as_numbers(columns[name])[0] for name in columns}, columns.index)
    binary = flags.shape[1] and flags.isin([0, 1]).all(axis=None)
    return flags if binary and (flags.all().any() or not control_is_set) else None


def _with_roles(text: pd.DataFrame) -> pd.DataFrame:
    """A row a sample of a contrast, as a column for each role."""
    role = text["condition"].str.casefold().replace("treatment", "treated")
    if len(odd := role[~role.isin(ROLES)]):
        raise InputError(
            f"design, row {odd.index[0]}: {odd.iloc[0]!r} is no role in a contrast; write control or treated"
        )
    return text.assign(**{side: text["sample"].where(role == side, "") for side in ROLES})


def _by_row(text: pd.DataFrame, samples: list[str], options: HitselectOptions) -> list[Contrast]:
    """A row a contrast; rows with one name are its replicates."""
    text = text.reindex(columns=["contrast", *ROLES], fill_value="")
    contrasts: dict[str, Contrast] = {}
    keys = [name or f"\0{at}" for at, name in enumerate(text["contrast"])]
    for _, rows in text.groupby(pd.Series(keys, text.index), sort=False):
        control, treated, initial = (
            in_rows(samples, rows[role]) or named_samples(samples, getattr(options, role), role) for role in ROLES
        )
        if not control or not treated:
            remedy = "treated sample; name one" if control else "control; name one there, or set control="
            raise InputError(f"design, row {rows.index[0]}, has no {remedy}")
        name = rows["contrast"].iloc[0] or title(control, treated)
        if name in contrasts:
            raise InputError(f"design, row {rows.index[0]}, repeats the contrast {name!r}; remove or rename it")
        # A contrast against the initial samples themselves has no growth to allow for.
        contrasts[name] = Contrast(name, control, treated, [] if initial == control else initial)
    return list(contrasts.values())


def _from_matrix(names: pd.Series, flags: pd.DataFrame, samples: list[str], initial: list[str]) -> list[Contrast]:
    """MAGeCK's design matrix of 0 and 1. Samples with the same row are replicates, and least squares does the rest."""
    effects = flags.loc[:, flags.any() & ~flags.all()]
    if not effects.shape[1]:
        return []
    rows = [cells for _, cells in names.groupby([effects[name] for name in effects], sort=False)]
    groups = [in_rows(samples, cells) for cells in rows]
    matrix = np.array([[1.0, *effects.loc[cells.index[0]]] for cells in rows])
    if np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        last = next(at for at in range(1, matrix.shape[1]) if np.linalg.matrix_rank(matrix[:, : at + 1]) <= at)
        raise InputError(
            f"the design matrix cannot tell {effects.columns[last - 1]!r} from the baseline and the columns before "
            "it; remove that column, or add samples that set it apart"
        )
    root_sizes = np.sqrt([len(group) for group in groups])
    solutions = (np.linalg.pinv(matrix * root_sizes[:, None]) * root_sizes).round(12)
    return [_of_column(name, row, groups, initial) for name, row in zip(effects, solutions[1:], strict=True)]


def _of_column(name: str, coefficients: np.ndarray, groups: list[list[str]], initial: list[str]) -> Contrast:
    ends = [int(coefficients.argmin()), int(coefficients.argmax())]
    order = [*ends, *(int(at) for at in np.flatnonzero(coefficients) if at not in ends)]
    control, treated, *further = (groups[at] for at in order)
    initial = [] if initial == control else initial
    return Contrast(name, control, treated, initial, further, tuple(coefficients[order].tolist()))
