"""The library: which guides are used, the gene of each, and which are controls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted, some, suggest_for_list
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import matching
from hcs_torch.tables.dates import keep_apart

FEWEST_CONTROLS = 20  # guides; the median and the MAD of fewer are too rough to measure a screen by
GENOME_SCALE = 5000  # genes; a library this large was not chosen for its hits, and most of its genes do nothing
SCARCE = 3  # times fewer reads than the other guides have: the noise of such controls says little of theirs
NO_GENE = "control"  # the group of control guides whose gene is blank
_UNTARGETED = re.compile(  # names of guides that cut nowhere; CTRL alone is a gene
    r"non.?target|no.?(site|target|gene)|neg\w*.?(control|ctrl)|control|scramble|random|ctrl[\W_\d]"
    r"|(ntc?|neg|lacz|luciferase|e?gfp)(_|$)",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"((grand )?totals?|sum):?(_1)?(\1:?)?", re.IGNORECASE)  # the last row's guide and gene


@dataclass
class Library:
    """The guides that take part, and their groups: a gene each, or a control."""

    guides: pd.Index
    gene: np.ndarray  # (guides,) a number into `genes`
    pool: np.ndarray  # (guides,)
    genes: pd.Index
    control: np.ndarray  # (genes,)
    normalize: str  # median, depth or controls
    null_from_controls: bool


def arrange(
    guides: pd.DataFrame,
    counts: np.ndarray,
    control_genes: Sequence[str],
    control_guides: Sequence[str],
    options: HitselectOptions,
    ledger: Ledger,
) -> tuple[Library, np.ndarray]:
    """Group ``guides`` by gene, and keep the ``counts`` (samples, guides) of those that can be used."""
    control = named(guides["gene"], control_genes, "control_genes", "gene", ledger)
    control |= named(guides["guide"], control_guides, "control_guides", "guide", ledger)
    blank = guides["gene"].eq("").to_numpy()
    names = guides["gene"].mask(blank, NO_GENE)
    total = np.zeros(len(guides), bool)
    total[-1] = bool(_TOTAL.fullmatch("".join(guides[["guide", "gene"]].iloc[-1])))
    dropped = _leave_out(guides, blank & ~control & ~total, "its gene is blank", ledger)
    if dropped.any():
        first = guides[dropped].iloc[0]
        ledger.note(
            f"{counted(dropped.sum(), 'guide')} with a blank gene, from {first['where']} row {first['row']} on, "
            "took no part; control_guides can name them as controls."
        )
    dropped |= _repeats(guides, counts, ledger) | _leave_out(guides, total, "a row of totals", ledger)
    if dropped.any():
        guides, names, counts, control = guides[~dropped], names[~dropped], counts[:, ~dropped], control[~dropped]

    number, genes = pd.factorize(keep_apart(names, "input", ledger, by=guides["guide"]))
    gene, groups = pd.factorize(2 * number + control)  # control guides leave their gene
    genes, is_control = pd.Index(genes[groups // 2].tolist()), groups % 2 == 1
    if len(genes) < 2 or is_control.all():
        found = f"{counted((~is_control).sum(), 'gene')} and {counted(control.sum(), 'control guide')}"
        raise InputError(
            f"the input has {found}, too few to rank; check columns.gene, control_genes and control_guides"
        )
    pool, pools = pd.factorize(guides["pool"])
    if len(pools) > 1:
        ledger.note(f"Each of {len(pools)} sub-pools was normalised by itself: {some(name.strip() for name in pools)}.")
    if not control.any() and (likely := [*filter(_UNTARGETED.match, genes.tolist())]):
        ledger.note(
            f"These look like controls but were tested as genes: {some(likely)}. control_genes sets them apart."
        )
    read = control & (counts > 0).any(0)
    doubt = _doubt_about_controls(names[read], (~is_control).sum(), counts, read)
    normalize, null = _use_of_controls(names[read], doubt, options, ledger)
    return Library(pd.Index(guides["guide"].tolist()), gene, pool, genes, is_control, normalize, null), counts


def named(values: pd.Series, names: Sequence[str], key: str, kind: str, ledger: Ledger) -> np.ndarray:
    """Which of ``values`` the ``names`` and globs of the setting ``key`` match, in any letter case."""
    if not names:
        return np.zeros(len(values), bool)
    number, distinct = pd.factorize(values)
    folded = [value.casefold() for value in distinct]
    known, chosen, unknown = set(folded), set(), []
    for name in names:
        text = name.casefold()
        found = [text] if text in known else matching(folded, text) if "*" in text or "?" in text else []
        chosen.update(found)
        if not found:
            unknown.append(name)
    if not chosen:
        remedy = suggest_for_list(key, names[0], distinct)
        raise InputError(f"{key} ({some(names, 3)}) matches no {kind} of the input; {remedy}")
    ledger.leave_out(f"name of {key}", f"matches no {kind}", unknown)
    return np.array([value in chosen for value in folded])[number]


def _leave_out(guides: pd.DataFrame, which: np.ndarray, reason: str, ledger: Ledger) -> np.ndarray:
    rows = guides.loc[which, ["guide", "where", "row"]].to_numpy()
    ledger.leave_out("guide", reason, (f"{guide} ({where} row {row})" for guide, where, row in rows))
    return which


def _repeats(guides: pd.DataFrame, counts: np.ndarray, ledger: Ledger) -> np.ndarray:
    """Rows that repeat another in full. An id that comes again with another gene, or other counts, is kept."""
    copies = np.zeros(len(guides), bool)
    if guides["guide"].is_unique:
        return copies
    again = guides["guide"].duplicated(keep=False).to_numpy()
    ids = guides.loc[again, ["guide", "gene", "pool"]]
    copies[again] = pd.concat([ids, pd.DataFrame(counts[:, again].T, ids.index)], axis=1).duplicated()
    ids = ids[~copies[again]]
    if len(twice := ids.loc[ids.duplicated(), "guide"].unique()):
        ledger.note(f"Rows with the same id and gene but other counts were taken as different guides: {some(twice)}.")
    return _leave_out(guides, copies, "repeats an earlier row", ledger)


def _cut_nowhere(names: pd.Series) -> bool:
    return 2 * sum(bool(_UNTARGETED.match(name)) for name in names) > len(names)


def _doubt_about_controls(names: pd.Series, genes: int, counts: np.ndarray, control: np.ndarray) -> str:
    """Why the ``control`` guides, whose genes are ``names``, would make a poor null; nothing if they make a good one.

    A cut slows a cell wherever it falls, so beside guides that cut nowhere every gene looks depleted. A library of
    many ``genes`` has enough neutral ones to do without such guides.
    """
    if len(names) < FEWEST_CONTROLS:
        return f"{counted(len(names), 'control guide')} are too few ({FEWEST_CONTROLS} are needed)"
    if genes >= GENOME_SCALE and _cut_nowhere(names):
        return "beside controls that cut nowhere every gene looks depleted; null_from=controls uses them anyway"
    own, others = (np.median(np.nan_to_num(counts[:, which]), axis=1) for which in (control, ~control))
    if (SCARCE * own <= others).all() and others.any():
        return "they have far fewer reads than the other guides in every sample; null_from=controls uses them anyway"
    return ""


def _use_of_controls(names: pd.Series, doubt: str, options: HitselectOptions, ledger: Ledger) -> tuple[str, bool]:
    """How to normalise, and whether the null comes from the control guides with reads, whose genes are ``names``."""
    count = len(names)
    if options.normalize == "controls" and not count:
        raise InputError("normalize=controls, but no control guide has reads; set control_genes or control_guides")
    if options.null_from == "controls" and count < FEWEST_CONTROLS:
        raise InputError(
            f"null_from=controls needs {FEWEST_CONTROLS} control guides with reads, and there are {count}; "
            "name more in control_genes or control_guides"
        )
    trusted = not doubt
    asked = "controls" in (options.normalize, options.null_from) and count >= FEWEST_CONTROLS
    null = (trusted or asked) and options.null_from != "all"
    if count and not null and options.null_from == "auto":
        ledger.note(f"The controls were set apart, but the null comes from all guides, as {doubt}.")
    if null and _cut_nowhere(names):
        ledger.note("The controls seem to cut nowhere. If the other guides cut DNA, that alone can pass for depletion.")
    usual = "controls" if trusted or asked else "median" if options.variant == "robust" else "depth"
    return usual if options.normalize == "auto" else options.normalize, null
