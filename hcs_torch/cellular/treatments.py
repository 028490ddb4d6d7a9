"""Naming each well's treatment, so that only true replicates share a name, and finding the controls."""

import re
from collections.abc import Sequence

import pandas as pd

from hcs_torch.errors import InputError, some, suggest_for_list
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, matching, plain
from hcs_torch.tables.identify import describe
from hcs_torch.tables.layout import UNUSED
from hcs_torch.tables.roles import BLANKS, EMPTY, NEGATIVE, POSITIVE, SAMPLE, assign_roles, role_labels

NAMING = ("treatment", "gene", "reagent")
CONTROL = "control"
MOST_NAMES = 100_000  # a column with more values names cells or files
POOLED = "Wells of one treatment differ in {} and were pooled as replicates; if they are not, set columns.condition."
_TICKS = {"", "x", "X", "0", "1", "yes", "no", "Yes", "No", "true", "false", "True", "False", "TRUE", "FALSE"}
_KNOWN_BY = ("treatment", "base", "gene", "reagent", "label", "well")
_FILE = re.compile("file|path|url|plate|barcode")
_PLAIN_CONTROL = re.compile(r"controls?|ctrl|ctl|wt|wildtype|unstimulated|nontreated|notreatment")  # failing all else


def column_of_controls(
    tables: Sequence[pd.DataFrame], roles: Sequence[dict[str, str]], control: Sequence[str], ledger: Ledger
) -> None:
    """Where no column with a usual name holds the control, give a role to the one that does."""

    def holds(column: pd.Series) -> bool:
        names = pd.Series(column.unique(), dtype=object)
        if not 1 < len(names) < MOST_NAMES:
            return False
        if control:
            return any(matching(names, pattern) for pattern in control)
        return bool((_roles_of(names.to_frame("gene")) == NEGATIVE).any() or _plain_controls(names).any())

    pairs = list(zip(tables, roles, strict=True))
    naming = [table[own[role]] for table, own in pairs for role in NAMING if role in own]
    if any(map(holds, naming)) or any(
        "role" in own and (not control or holds(table[own["role"]])) for table, own in pairs
    ):
        return
    role = "role" if any(column.nunique() > 1 for column in naming) else "treatment"
    for table, own in reversed(pairs):
        free = [name for name in table if name not in (*own.values(), SOURCE) and not _FILE.search(plain(name))]
        free += [own[vague] for vague in ("condition", "cell") if vague in own]  # such as CellLine and Label
        if name := next((name for name in free if holds(table[name])), None):
            for former in [key for key, column in own.items() if column == name]:
                del own[former]
            own[role] = name
            ledger.note(f"{'Treatments' if role == 'treatment' else 'Controls'} were taken from the column {name!r}.")
            return


def _plain_controls(names: pd.Series) -> pd.Series:
    return names.isin([name for name in names.unique() if _PLAIN_CONTROL.fullmatch(plain(name))])


def _roles_of(about: pd.DataFrame) -> pd.Series:
    """Each row's role, by its `role` label or its `gene`; a plate of controls alone is no error here."""
    sample = pd.DataFrame({"gene": ["a sample"]}).reindex(columns=about.columns, fill_value="")
    return assign_roles(pd.concat([about, sample], ignore_index=True), {}, Ledger())[0][:-1].set_axis(about.index)


def name_treatments(about: pd.DataFrame, explicit: bool, ledger: Ledger) -> pd.DataFrame:
    """Give each row its treatment, gene, reagent, condition, replicate, role, `label` and `base` name.

    A treatment is a compound or a reagent, with the dose, condition and time wherever those vary for it. With
    ``explicit``, the user has named the treatment's column, and gene and reagent add nothing to it.
    """
    blank = pd.Series("", about.index, dtype=object)
    said = {role: about.get(role, blank) for role in (*NAMING, "role", "dose", "condition", "time", "replicate")}
    for role in ("gene", "reagent", "role"):  # "none" is a treatment, but no gene
        said[role] = said[role].mask(said[role].str.casefold().isin(BLANKS - {"-"} if role == "role" else BLANKS), "")
    treatment, gene, reagent = (said[role] for role in NAMING)
    label = role_labels(said["role"].rename("control" if set(said["role"]) <= _TICKS else "role"), True)
    assert label is not None

    def implies_gene(names: pd.Series) -> bool:
        return not _varies(gene[(names != "") & (gene != "")], names).any()

    crossed = not explicit and not implies_gene(treatment)  # as a drug is, given on top of each knock-down
    base = blank if crossed else treatment
    distinctive = implies_gene(reagent) and not reagent.str.fullmatch(r"\W?\d{1,2}").any()
    for fallback in (reagent if distinctive else blank, gene, reagent, label):
        base = base.where(base != "", fallback)
    if not (treatment.any() or gene.any() or reagent.any()):
        ledger.note("No treatment is named, so each well counts as its own; give a layout, or set columns.treatment.")
        base = base.where(_roles_of(pd.DataFrame({"role": label})).isin([NEGATIVE, POSITIVE]), about["well"])
    role = _roles_of(pd.DataFrame({"gene": gene.where(gene != "", base), "role": label}))
    role = role.mask((role == SAMPLE) & (label == ""), _roles_of(base.to_frame("gene")))

    name, condition = base, blank
    extras = {"reagent": blank if explicit else reagent, "treatment": treatment if crossed else blank}
    extras |= {"dose": said["dose"].mask(role == NEGATIVE, ""), "condition": said["condition"]}
    for kind, extra in (extras | {"time": ("at " + said["time"]).where(said["time"] != "", "")}).items():
        if (varies := _varies(extra, name) & (name != "")).any():
            name = name.mask(varies & (extra != ""), name + " " + extra)
            condition = (condition + " " + extra).str.strip() if kind not in ("reagent", "dose") else condition
            if kind != "reagent":
                ledger.note(f"Treatments were kept apart by their {kind.replace('treatment', 'second treatment')}.")
    spare = [column for column in about if column.startswith(UNUSED)]
    if split := [column.removeprefix(UNUSED) for column in spare if _varies(about[column], name).mean() > 0.5]:
        ledger.note(POOLED.format(some(split)))

    named = about[["plate", "well", "field", "source"]].assign(
        treatment=name,
        gene=gene,
        reagent=reagent.where(reagent != "", base.where((gene != "") & (base != gene), "")),
        condition=condition,
        replicate=said["replicate"],
        role=role.where(role.isin([NEGATIVE, POSITIVE]), SAMPLE),
        label=label,
        base=base,
    )
    empty = (role == EMPTY) | (name == "")
    ledger.leave_out("well", "empty, or without a treatment", dict.fromkeys(describe(named[empty])))
    if empty.all():
        raise InputError("no well has a treatment; give a layout, or name the column with columns.treatment")
    return named[~empty]


def _varies(values: pd.Series, within: pd.Series) -> pd.Series:
    return values.groupby(within[values.index]).transform("nunique") > 1


def mark_controls(
    wells: pd.DataFrame, control: Sequence[str], positives: Sequence[str], cells: int, ledger: Ledger
) -> pd.DataFrame:
    """Give the wells that the boundary is to be drawn round the role of control."""
    lost = f"{cells:,} cells in {len(wells):,} wells were read, but without controls no penetrance can be computed"
    chosen, exactly = _select(wells, control, "control", f". {lost}")
    if not control:
        chosen = wells["role"] == NEGATIVE
        for names in (wells["base"], wells["label"]):
            if not chosen.any() and wells["base"][_plain_controls(names)].nunique() == 1:
                chosen = _plain_controls(names)
        if chosen.any():
            ledger.note(f"Taken as the control, by name: {some(wells['treatment'][chosen].unique())}.")
    if (mixed := _varies(wells["condition"][chosen & ~exactly], wells["plate"])).any():
        names = some(wells["treatment"][mixed.index[mixed]].unique())
        raise InputError(f"a plate's controls are under several conditions ({names}); set control to the normal one")
    positive = _select(wells, positives, "positive_controls", "")[0]
    if (positive & chosen).any():
        raise InputError(f"{some(wells['treatment'][positive & chosen].unique())} is in control and positive_controls")
    role = wells["role"].mask(positive, POSITIVE).mask(chosen, CONTROL)
    return wells.assign(role=role).drop(columns=["label", "base"])


def is_named(wells: pd.DataFrame, pattern: str) -> bool:
    """Whether any well goes by this name or glob."""
    return any(matching(wells[column].unique(), pattern) for column in _KNOWN_BY)


def _select(wells: pd.DataFrame, patterns: Sequence[str], key: str, loss: str) -> tuple[pd.Series, pd.Series]:
    """The wells that ``patterns`` name, and those of them that were named by their whole treatment."""
    chosen = exactly = pd.Series(False, wells.index)
    for pattern in map(str.strip, patterns):
        hits = [wells[column].isin(matching(set(wells[column]) - {""}, pattern)) for column in _KNOWN_BY]
        if not any(hit.any() for hit in hits):
            names = wells["treatment"].value_counts().index
            remedy = suggest_for_list(key, pattern, names)
            raise InputError(f"{key}={pattern} matches no treatment{loss}; {remedy}")
        chosen, exactly = chosen | next(hit for hit in hits if hit.any()), exactly | hits[0]
    return chosen, exactly
