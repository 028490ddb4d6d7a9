"""Whether a well is a sample, a control or empty, from a layout's labels or from its gene's name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import plain, select
from hcs_torch.tables.values import map_distinct
from hcs_torch.tables.vocabulary import NO, YES

SAMPLE, NEGATIVE, POSITIVE, OTHER, EMPTY = "sample", "negative", "positive", "other", "empty"
BLANKS = frozenset({"", "n/a", "#n/a", "nan", "null", "none", "-", "--", "---"})  # NA may be a name
MOST_CONTROL_GENES = 12  # an unknown label that more genes carry names a part of the library

_EMPTY = r"(empty|blank|unused|nocells?|medium|media|flagged|excluded?|ignored?)(wells?|only)?"
_ANY_REAGENT = r"(control|ctrl|con|[sm]irna|shrna|sgrna|pool|\d)*"
_LABELS = {
    EMPTY: _EMPTY,
    NEGATIVE: r"(neg|neutral).*|(control|ctrl)neg.*|nc?\d*|mock|untreated|vehicle|dmso"
    rf"|(si|sh|sg)?(scr|scrambled?|nontargeting|ntc?){_ANY_REAGENT}",
    POSITIVE: r"pos.*|(control|ctrl)pos.*|pc?\d*",
    SAMPLE: r"(s|x|samples?|library|test|experiment(al)?|treat(ed|ment)|trt|compound|gene|s[hig]rna|crispr|orf)"
    r"(wells?|genes?|samples?|pool)?",
    OTHER: r"controls?|ctrl",
}
# These names in place of a gene mark a control. None of them is a gene symbol.
_NAMES = {
    EMPTY: _EMPTY,
    NEGATIVE: rf"(allstars?)?(neg|negative)((control|ctrl|con){_ANY_REAGENT})?|mock|untreated|vehicle|dmso"
    rf"|(si|sh|sg)?(scrambled?|nontargeting|ntc){_ANY_REAGENT}|(si|sh|sg)(nt|scr|neg|ctrl|control)\d*|nt",
    POSITIVE: rf"(pos|positive)((control|ctrl|con){_ANY_REAGENT})?",
}
_TICKS = dict.fromkeys(YES, "control") | dict.fromkeys(NO, "")


def role_of(label: str) -> str | None:
    """The role that a layout's label stands for, if it is a known one.

    >>> role_of("Neg. control"), role_of("empty well"), role_of("kinase")
    ('negative', 'empty', None)
    """
    return _first_match(_LABELS, label)


def role_labels(column: pd.Series, chosen: bool) -> pd.Series | None:
    """The labels of a column that may hold roles; None for one not ``chosen``, with a vague name and no known role."""
    if plain(column.name) == "control":  # ticks
        column = map_distinct(column, lambda text: _TICKS.get(text.casefold(), text))
    if (column == "+").any():
        column = column.replace({"+": POSITIVE, "-": NEGATIVE})
    vague = plain(column.name) in ("type", "control", "content") and not chosen
    return None if vague and not any(map(role_of, column.unique())) else column


def assign_roles(
    about: pd.DataFrame, controls: Mapping[str, Sequence[str]], ledger: Ledger, *, needs_samples: bool = True
) -> tuple[pd.Series, pd.Series]:
    """Each well's role, and the label that it came from. ``controls`` names genes or labels by role."""
    blank = pd.Series("", index=about.index, dtype=object)
    labels, genes = about.get("role", blank), about.get("gene", blank)
    labels = labels.where(~labels.str.casefold().isin({*BLANKS, "na"}), "")
    spread = genes[genes != ""].groupby(labels).nunique()
    broad = [label for label, count in spread.items() if label and not role_of(label) and count > MOST_CONTROL_GENES]
    if broad:
        ledger.note(f"Roles taken as samples, as many genes have them: {some(broad)}.")
    roles = map_distinct(labels, lambda label: label and (SAMPLE if label in broad else role_of(label) or OTHER))

    implied = map_distinct(genes, lambda gene: _first_match(_NAMES, gene) or SAMPLE)
    if "gene" in about:
        implied[genes == ""] = np.where(about.get("reagent", blank)[genes == ""] == "", EMPTY, SAMPLE)
    by_name = roles.isin(["", OTHER]) & implied.isin([NEGATIVE, POSITIVE])
    if by_name.any():
        ledger.note(f"Taken as controls by their names: {some(genes[by_name].unique())}.")
    roles = roles.where((roles != "") & ~by_name, implied)

    names = [name for name in dict.fromkeys([*labels.unique(), *genes.unique()]) if name]
    taken = pd.Series(False, index=about.index)
    for role, patterns in controls.items():
        members = select(names, patterns, f"{role}_controls", "gene or label")
        chosen = genes.isin(members) | labels.isin(members)
        if (chosen & taken).any():
            twice = genes.where(genes != "", labels)[chosen & taken].unique()
            raise InputError(f"{some(twice)} is in both negative_controls and positive_controls; take it out of one")
        roles[chosen], taken = role, taken | chosen
    if needs_samples and not (roles == SAMPLE).any():
        raise InputError(f"no well is a sample (roles: {some(labels.unique())}); label library wells 'sample'")
    if (roles == OTHER).any():
        ledger.note(
            f"Controls of no known kind: {some(labels[roles == OTHER].unique())}. "
            "Name them with negative_controls or positive_controls."
        )
    return roles, labels.where(labels != "", roles)


def _first_match(patterns: dict[str, str], label: str) -> str | None:
    word = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).casefold())
    return next((role for role, pattern in patterns.items() if re.fullmatch(pattern, word)), None)
