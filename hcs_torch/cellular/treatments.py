"""Naming each well's treatment, so that only true replicates share a name, and finding the controls."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some, suggest_for_list
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, matching, plain
from hcs_torch.tables.identify import describe
from hcs_torch.tables.layout import UNUSED
from hcs_torch.tables.roles import BLANKS, EMPTY, NEGATIVE, POSITIVE, SAMPLE, assign_roles, role_labels
from hcs_torch.tables.values import map_distinct
from hcs_torch.tables.vocabulary import yes_or_no

NAMING = ("treatment", "gene", "reagent")
DOSES = ("dose", "second_dose", "third_dose")  # a table may give molarity, mass and step
CONTROL = "control"
MOST_NAMES = 100_000  # a column with more values names cells or files
POOLED = "Wells of one treatment differ in {} and were pooled as replicates; if they are not, set columns.condition."
_NO_MECHANISM = {"na", "unknown", "unannotated", "?"}
_KNOWN_BY = ("treatment", "compound", "gene", "reagent", "label", "well")
_FILE = re.compile("file|path|url|plate|barcode")
_PLAIN_CONTROL = re.compile(r"controls?|ctrl|ctl|wt|wildtype|unstimulated|nontreated|notreatment")  # failing all else


def column_of_controls(
    tables: Sequence[pd.DataFrame], roles: Sequence[dict[str, str]], control: Sequence[str], ledger: Ledger
) -> None:
    """Where no column with a usual name holds the control, give a role to the one that does."""
    holds, pairs = partial(_holds_control, control=control), list(zip(tables, roles, strict=True))
    naming, labels = _columns_in(NAMING, pairs), _columns_in(["role"], pairs)
    if any(map(holds, naming)) or any(map(holds, labels) if control else [bool(labels)]):
        return
    role = "role" if any(column.nunique() > 1 for column in naming) else "treatment"
    for table, found in reversed(pairs):
        if name := next((name for name in _free_columns(table, found) if holds(table[name])), None):
            _reassign(found, role, name, ledger)
            return


def _columns_in(roles: Sequence[str], tables: Sequence[tuple[pd.DataFrame, dict[str, str]]]) -> list[pd.Series]:
    return [table[found[role]] for table, found in tables for role in roles if role in found]


def _holds_control(column: pd.Series, control: Sequence[str]) -> bool:
    names = pd.Series(column.unique(), dtype=object)
    if not 1 < len(names) < MOST_NAMES:
        return False
    if control:
        return any(matching(names, pattern) for pattern in control)
    return bool((_roles_of(names.to_frame("gene")) == NEGATIVE).any() or _plain_controls(names).any())


def _reassign(roles: dict[str, str], role: str, name: str, ledger: Ledger) -> None:
    for former in [key for key, column in roles.items() if column == name]:
        del roles[former]
    roles[role] = name
    ledger.note(f"{'Treatments' if role == 'treatment' else 'Controls'} were taken from the column {name!r}.")


def _free_columns(table: pd.DataFrame, roles: Mapping[str, str]) -> list[str]:
    """Columns without a role, then those whose usual names are vague, such as CellLine and Label."""
    free = [name for name in table if name not in (*roles.values(), SOURCE) and not _FILE.search(plain(name))]
    return free + [roles[vague] for vague in ("condition", "cell", "mechanism") if vague in roles]


def _plain_controls(names: pd.Series) -> pd.Series:
    return names.isin([name for name in names.unique() if _PLAIN_CONTROL.fullmatch(plain(name))])


def _roles_of(about: pd.DataFrame) -> pd.Series:
    """Each row's role, by its `role` label or its `gene`; a plate of controls alone is no error here."""
    kind = about.groupby(list(about.columns), sort=False).ngroup().to_numpy()
    roles = assign_roles(about.drop_duplicates().reset_index(drop=True), {}, Ledger(), needs_samples=False)[0]
    return roles.take(kind).set_axis(about.index)


def name_treatments(about: pd.DataFrame, explicit: bool, every_dose: bool, ledger: Ledger) -> pd.DataFrame:
    """Give each row its treatment, `compound` (the name without a dose or condition), gene, reagent and role.

    A treatment is a compound or a reagent, with the dose, condition and time wherever those vary for it. With
    ``explicit``, the user has named the treatment's column, and gene and reagent add nothing to it.
    """
    said = _said(about)
    treatment, gene, reagent = (said[role] for role in NAMING)
    ticked = all(yes_or_no(word) is not None for word in said["role"].unique())
    label = role_labels(said["role"].rename("control" if ticked else "role"), True)
    assert label is not None
    crossed = not explicit and not _implies(treatment, gene)  # as a drug is, given on top of each knock-down
    compound = _base_names(said, label, crossed)
    if not (treatment.any() or gene.any() or reagent.any()):
        ledger.note("No treatment is named, so each well counts as its own; give a layout, or set columns.treatment.")
        compound = compound.where(_roles_of(pd.DataFrame({"role": label})).isin([NEGATIVE, POSITIVE]), about["well"])
    role = _roles_by_name(gene, compound, label)

    dose = _doses(said, compound).mask(role == NEGATIVE, "")
    qualifiers = {"reagent": reagent} if not explicit else {}
    qualifiers |= {"second treatment": treatment} if crossed else {}
    qualifiers |= {"dose": dose, "condition": said["condition"]}
    qualifiers |= {"time": map_distinct(said["time"], lambda time: time and f"at {time}")}
    name, condition = _qualified(compound, qualifiers, every_dose, ledger)
    _note_pooling(about, name, ledger)
    _note_spellings(compound, ledger)

    named = about[["plate", "well", "field", "source"]].assign(
        treatment=name,
        gene=gene,
        reagent=reagent.where(reagent != "", compound.where((gene != "") & (compound != gene), "")),
        condition=condition,
        replicate=said["replicate"],
        role=role.where(role.isin([NEGATIVE, POSITIVE]), SAMPLE),
        label=label,
        compound=compound,
        dose=dose,
        mechanism=said["mechanism"],
        batch=said["batch"],
        well_as_given=about["well_as_given"],
    )
    empty = (role == EMPTY) | (name == "")
    ledger.leave_out("well", "empty, or without a treatment", dict.fromkeys(describe(named[empty])))
    if empty.all():
        raise InputError("no well has a treatment; give a layout, or name the column with columns.treatment")
    return named[~empty]


def _roles_by_name(gene: pd.Series, compound: pd.Series, label: pd.Series) -> pd.Series:
    """Each row's role by its label, or else its gene, or else its compound."""
    role = _roles_of(pd.DataFrame({"gene": gene.where(gene != "", compound), "role": label}))
    return role.mask((role == SAMPLE) & (label == ""), _roles_of(compound.to_frame("gene"))) if gene.any() else role


def _note_pooling(about: pd.DataFrame, treatment: pd.Series, ledger: Ledger) -> None:
    """Name the columns without a role in which most treatments' wells differ."""
    spare = [column for column in about if column.startswith(UNUSED)]
    if split := [column.removeprefix(UNUSED) for column in spare if _varies(about[column], treatment).mean() > 0.5]:
        ledger.note(POOLED.format(some(split)))


def _note_spellings(compound: pd.Series, ledger: Ledger) -> None:
    """Case may tell a mouse's gene from a human one, so such names stay apart; but it is more often a slip."""
    names = pd.Series(compound.unique(), dtype=object)
    if len(alike := names[names.str.casefold().duplicated(keep=False)]):
        ledger.note(f"These names differ only in case, and were not pooled as replicates: {some(sorted(alike))}.")


def _said(about: pd.DataFrame) -> dict[str, pd.Series]:
    """What each row says in each role; blank where it says nothing. "none" is a treatment, but no gene."""
    blank = pd.Series("", about.index, dtype=object)
    roles = (*NAMING, "role", *DOSES, "dose_unit", "condition", "time", "replicate", "mechanism", "batch")
    said = {role: about.get(role, blank) for role in roles}
    for role in (*NAMING, "condition", "mechanism"):  # macOS stores an accent as a character of its own
        said[role] = map_distinct(said[role], partial(unicodedata.normalize, "NFC"))
    nothing = {"gene": BLANKS, "reagent": BLANKS, "role": BLANKS - {"-"}, "mechanism": BLANKS | _NO_MECHANISM}
    for role, words in nothing.items():
        meaningless = [word for word in said[role].unique() if word and word.casefold() in words]
        said[role] = said[role].mask(said[role].isin(meaningless), "")
    return said


def _implies(names: pd.Series, gene: pd.Series) -> bool:
    """Whether each of ``names`` goes with one gene."""
    return not _varies(gene[(names != "") & (gene != "")], names).any()


def _base_names(said: Mapping[str, pd.Series], label: pd.Series, crossed: bool) -> pd.Series:
    """The first that a row has of a treatment, a reagent that is more than a number, a gene, any reagent or a label."""
    treatment, gene, reagent = (said[role] for role in NAMING)
    numbered = any(re.fullmatch(r"\W?\d{1,2}", name) for name in reagent.unique())
    distinctive = [reagent] if _implies(reagent, gene) and not numbered else []
    base = pd.Series("", treatment.index, dtype=object) if crossed else treatment
    for fallback in (*distinctive, gene, reagent, label):
        base = base.where(base != "", fallback)
    return base


def _doses(said: Mapping[str, pd.Series], compound: pd.Series) -> pd.Series:
    """Each dose as it was written, with its unit where a column gives several.

    A further column of doses serves for the compounds whose doses it alone tells apart.
    """

    def short(dose: str) -> str:
        """A float32's 0.1 is 0.10000000149011612 as text."""
        narrow = re.fullmatch(r"\d{1,9}\.\d{10,}(e-\d+)?", dose) and float(np.float32(dose)) == float(dose)
        return str(np.float32(dose)) if narrow else dose

    dose, unit = map_distinct(said["dose"], short), said["dose_unit"]
    if unit[unit != ""].nunique() > 1:
        dose = dose.mask((dose != "") & (unit != ""), dose + " " + unit)
    for role in DOSES[1:]:
        further = map_distinct(said[role], short)
        dose = dose.mask(_varies(further, compound) & ~_varies(dose, compound), further)
    return dose


def _qualified(
    name: pd.Series, qualifiers: Mapping[str, pd.Series], every_dose: bool, ledger: Ledger
) -> tuple[pd.Series, pd.Series]:
    """``name`` with each of the ``qualifiers`` that varies under it, and those of them that are conditions."""
    condition = pd.Series("", name.index, dtype=object)
    for kind, qualifier in qualifiers.items():
        everywhere = every_dose and kind == "dose" and qualifier[~qualifier.isin(["", "0"])].nunique() > 1
        varies = (everywhere or _varies(qualifier, name)) & (name != "")
        if varies.any():
            name = name.mask(varies & (qualifier != ""), name + " " + qualifier)
            condition = condition if kind in ("reagent", "dose") else (condition + " " + qualifier).str.strip()
            if kind != "reagent":
                ledger.note(f"Treatments were kept apart by their {kind}.")
    return name, condition


def _varies(values: pd.Series, within: pd.Series) -> pd.Series:
    if values.nunique() < 2:
        return pd.Series(False, values.index)
    return values.groupby(within[values.index], sort=False).transform("nunique") > 1


def mark_controls(
    wells: pd.DataFrame, control: Sequence[str], positives: Sequence[str], loss: str, ledger: Ledger
) -> pd.DataFrame:
    """Give the wells that all are compared with the role of control. ``loss`` says what cannot be done without them."""
    chosen, exactly = _select(wells, control, "control", f". {loss}")
    if not control:
        chosen = wells["role"] == NEGATIVE
        for names in (wells["compound"], wells["label"]):
            if not chosen.any() and wells["compound"][_plain_controls(names)].nunique() == 1:
                chosen = _plain_controls(names)
        if chosen.any():
            ledger.note(
                f"Taken as the control, by name or role: {some(map(repr, wells['treatment'][chosen].unique()))}."
            )
    if (mixed := _varies(wells["condition"][chosen & ~exactly], wells["plate"])).any():
        names = some(wells["treatment"][mixed.index[mixed]].unique())
        raise InputError(f"a plate's controls are under several conditions ({names}); set control to the normal one")
    positive = _select(wells, positives, "positive_controls", "")[0]
    if (positive & chosen).any():
        raise InputError(f"{some(wells['treatment'][positive & chosen].unique())} is in control and positive_controls")
    role = wells["role"].mask(positive, POSITIVE).mask(chosen, CONTROL)
    return wells.assign(role=role).drop(columns="label")


def is_named(wells: pd.DataFrame, pattern: str) -> bool:
    """Whether any well goes by this name or glob."""
    return any(matching(wells[column].unique(), pattern) for column in _KNOWN_BY)


def _select(wells: pd.DataFrame, patterns: Sequence[str], key: str, loss: str) -> tuple[pd.Series, pd.Series]:
    """The wells that ``patterns`` name, and those of them that were named by their whole treatment."""
    chosen = exactly = pd.Series(False, wells.index)
    for pattern in map(str.strip, patterns):
        hits = [wells[column].isin(matching(filter(None, wells[column].unique()), pattern)) for column in _KNOWN_BY]
        if not any(hit.any() for hit in hits):
            names = wells["treatment"].value_counts().index
            remedy = suggest_for_list(key, pattern, names)
            raise InputError(f"{key}={pattern} matches no treatment{loss}; {remedy}")
        chosen, exactly = chosen | next(hit for hit in hits if hit.any()), exactly | hits[0]
    return chosen, exactly
