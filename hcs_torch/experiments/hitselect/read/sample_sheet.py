"""The contrasts of a sample sheet: each condition against the control, within each cell line, day or donor."""

import re

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.experiments.hitselect.read.samples import in_rows, named_samples, title
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import OFF, matching, plain, select
from hcs_torch.tables.doses import is_dose

# Headers, as `plain` spells them.
_TIME = re.compile(r"(time|day|week|hour|passage|doubling).*|.*(days?|time|timepoint)|tp")
_BIOLOGY = re.compile(
    r"(cell|line|donor|patient|subject|individual|model|organoid|genotype|strain|background|tissue|sex|drug|compound"
    r"|treatment|medium|media)(s|line|type)?(name|id)?"
)
_TECHNICAL = re.compile(
    r"(bio|tech)?(logical|nical)?rep(licate|eat)?s?(id|name|no|number|\d)?|.*(batch|lane|file|fastq|path|barcode|index)"
    r".*|.*(run|flowcell|date|reads|depth|notes?|comments?|description|operator|qc|primer|well|plate|flask)(id)?"
    r"|(mouse|animal|infection|transduction|sequencer|instrument|machine|pcr|(library)?prep|r[12]|column\d+)(id)?"
)
_PLASMID = re.compile(r"(pdna|plasmid).*")
_REPLICATE_LABEL = re.compile(r"(?i)((bio|tech)?[ _.-]?rep(licate)?|[rbt]r?|batch|lane|run)?[ _.-]?(\d{1,2}|[a-h]|i+)")
_START = re.compile(r"(?i)(d|day|t|time|week|w|p)?[ _-]?0+([.,]0+)? ?(d|days?|h)?|plasmid|pdna|start|initial|")
_NOT_GIVEN = ("na", "n/a", "nan", "none", "-")


def contrasts_of_sheet(
    text: pd.DataFrame, further: pd.DataFrame, samples: list[str], options: HitselectOptions, ledger: Ledger
) -> list[Contrast]:
    """``text`` has the columns sample and, as a rule, condition; ``further`` has the sheet's other columns."""
    conditions = text["condition"] if "condition" in text else pd.Series("", text.index, dtype=object)
    listed = (conditions != "") | ("condition" not in text)
    members = {row: in_rows(samples, text.loc[[row], "sample"]) for row in text.index[listed]}
    names = pd.Series(members, dtype=object).explode().dropna()
    conditions, further = conditions[names.index].reset_index(drop=True), further.loc[names.index]
    names, further = names.reset_index(drop=True), further.reset_index(drop=True).apply(_one_spelling)
    conditions = _one_spelling(conditions)
    if not options.control:
        choices = conditions.unique() if "condition" in text else names
        raise InputError(f"design lists conditions; set control= to one of {some(choices, 12)}")
    control, initial = (_rows_of(role, getattr(options, role), names, conditions) for role in ("control", "initial"))
    treated = ~control & ~initial
    factors = _factors(further, conditions, treated, options, ledger)
    telling = _telling(further.loc[treated, factors], conditions[treated])
    matched_by = [*factors, *(name for name in further if _PLASMID.fullmatch(plain(name)))]

    def chosen(rows: pd.Index) -> list[str]:
        return [*filter(set(names[rows]).__contains__, samples)]

    contrasts = []
    keys = [conditions[treated], *(further.loc[treated, name] for name in factors)]
    for _, rows in further[treated].assign(condition_=conditions).groupby(keys, sort=False):
        levels = rows.iloc[0]
        controls, starts = (chosen(_matched(further.loc[side, matched_by], levels)) for side in (control, initial))
        name = " ".join(filter(None, [levels["condition_"], *(_label(key, levels[key]) for key in telling)]))
        name = name or title(controls, chosen(rows.index))
        contrasts.append(Contrast(name, controls, chosen(rows.index), starts, levels=tuple(levels[factors])))
        _note_borrowed(name, further.loc[control, factors], levels, ledger)
    return contrasts


def _one_spelling(column: pd.Series) -> pd.Series:
    """``column`` with each level as it is first spelled: End is end, and 14.0 is 14."""
    keys = column.str.normalize("NFKC").str.casefold().str.replace(r"(?<=\d)[.,]0+$|\.$", "", regex=True)
    return column.groupby(keys).transform("first")


def _rows_of(key: str, patterns: tuple[str, ...], names: pd.Series, conditions: pd.Series) -> pd.Series:
    """The rows of the conditions that a setting names, or else of the samples that it names."""
    known = [name for name in conditions.unique() if name]
    by_sample = [text for text in patterns if not matching(known, text.strip()) and matching(names, text.strip())]
    by_condition = [text for text in patterns if text not in by_sample]
    if not known:
        return names.isin(named_samples(names.tolist(), patterns, key))
    chosen = conditions.isin(select(known, by_condition, key, "condition of the design"))
    return chosen | names.isin(named_samples(names.tolist(), by_sample, key))


def _factors(
    further: pd.DataFrame, conditions: pd.Series, treated: pd.Series, options: HitselectOptions, ledger: Ledger
) -> list[str]:
    """The columns within whose levels samples are compared, those of time last."""
    varying = [name for name in further if further[name].nunique() > 1]
    if options.split_by == ("auto",):
        factors = [name for name in varying if _describes_biology(further[name])]
    else:
        factors = select(further, [name for name in options.split_by if name.lower() != OFF], "split_by", "column")
    splitting = [name for name in varying if further[name][treated].groupby(conditions).nunique().gt(1).any()]
    _note_splits(splitting, factors, ledger)
    return sorted(factors, key=_is_time)


def _note_splits(splitting: list[str], factors: list[str], ledger: Ledger) -> None:
    if used := [name for name in splitting if name in factors]:
        ledger.note(f"Samples were compared within each {some(used)} of the design; split_by= chooses other columns.")
    if ignored := [name for name in splitting if name not in factors]:
        ledger.note(f"Samples that differ only in {some(ignored)} count as replicates; split_by= sets them apart.")


def _is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(plain(name)))


def _describes_biology(column: pd.Series) -> bool:
    """By its header, or else by its values: replicates are numbered or lettered, and notes differ in every row."""
    name = str(column.name)
    if _TECHNICAL.fullmatch(plain(name)):
        return False
    if _is_time(name) or _BIOLOGY.fullmatch(plain(name)) or is_dose(name):
        return True
    values = column[column != ""]
    return 2 * values.nunique() <= len(values) and not all(map(_REPLICATE_LABEL.fullmatch, values))


def _telling(factors: pd.DataFrame, conditions: pd.Series) -> list[str]:
    """The ``factors`` that a contrast's name needs: those that tell apart what the ones before do not."""
    keys, telling = [conditions], []
    for name in factors:
        if factors[name].groupby(keys).nunique().gt(1).any():
            keys.append(factors[name])
            telling.append(name)
    return telling


def _label(column: str, level: str) -> str:
    return f"{column} {level}" if re.fullmatch(r"[\d.,]+", level) else level


def _matched(candidates: pd.DataFrame, levels: pd.Series) -> pd.Index:
    """The ``candidates`` at the same ``levels``. Where a column has none, those from day 0 or with no level serve."""
    for name in candidates:
        column = candidates[name]
        serves_all = column.map(_serves_all).astype(bool)
        if (found := next((rows for rows in (column == levels[name], serves_all) if rows.any()), None)) is not None:
            candidates = candidates[found]
    return candidates.index


def _serves_all(level: str) -> bool:
    return bool(_START.fullmatch(level)) or level.casefold() in _NOT_GIVEN


def _note_borrowed(contrast: str, controls: pd.DataFrame, levels: pd.Series, ledger: Ledger) -> None:
    used = controls.loc[_matched(controls, levels)]
    for name in used:
        if others := [level for level in used[name].unique() if level != levels[name] and not _serves_all(level)]:
            ledger.note(f"{contrast} has no control of its own {name}, so it was set against those of {some(others)}.")
