"""The library: which guides are used, the gene of each, and which are controls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted, some, suggest_for_list
from hcs_torch.experiments.hitselect.method.copies import copied_guides
from hcs_torch.experiments.hitselect.method.pairs import PAIR_MARK, Pairs, pairs_of
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import matching
from hcs_torch.tables.dates import keep_apart

FEWEST_CONTROLS = 20  # guides; the median and the MAD of fewer are too rough to measure a screen by
GENOME_SCALE = 5000  # genes; a library this large was not chosen for its hits, and most of its genes do nothing
SCARCE = 3  # times fewer reads than the other guides have: the noise of such controls says little of theirs
NO_GENE = "control"  # the group of control guides whose gene is blank
NOT_NAMED = "only their names say that they are controls"
_UNTARGETED = re.compile(  # names of guides that cut nowhere; CTRL alone is a gene
    r"non.?target|no.?(site|target|gene|current)|neg\w*.?(control|ctrl)|control|scramble|random|ctrl[\W_\d]"
    r"|(sg|sh)?[_-]?(ntc?|neg|lacz|luciferase|e?gfp)(_|$)",
    re.IGNORECASE,
)
# The proteins of the ribosome, the proteasome and RNA polymerase II, without the immune and testis subunits.
ESSENTIAL_FAMILIES = r"RP[LS]\d+[AX]?|RPLP[0-2]|RPSA|PSM[AB][1-7]|PSMC[1-6]|PSMD([1-46-8]|1[1-4])|POLR2[A-I]"
_GENE_BREAK = re.compile(r"\s*(?:[,;|]|///)\s*")
_GENE_LIST = re.compile(rf"(?:[A-Za-z][\w.@-]*(?:{_GENE_BREAK.pattern}))+(?:[A-Za-z][\w.@-]*)?")
_TOTAL = re.compile(r"((grand )?totals?|sum):?(_1)?(\1:?)?", re.IGNORECASE)  # the last row's guide and gene


@dataclass
class Library:
    """The guides that take part, and their groups: a gene each, a control, or a pair of genes."""

    guides: pd.Index
    gene: np.ndarray  # (guides,) a number into `genes`
    pool: np.ndarray  # (guides,)
    genes: pd.Index
    control: np.ndarray  # (genes,)
    pairs: Pairs | None
    normalize: str  # median, depth or controls
    null_from_controls: bool  # unless, in `robust`, a contrast shows that cutting has a cost which they lack
    cut_nowhere: bool  # the controls, by their names
    gc: np.ndarray | None = None  # (guides,) the share of G and C in each sequence that is known

    @cached_property
    def apart(self) -> np.ndarray:
        """The groups (genes,) that are not ranked: the controls and the pairs."""
        return self.control if self.pairs is None else self.control | self.pairs.among(len(self.genes))

    @cached_property
    def essential(self) -> np.ndarray:
        """The genes (genes,) of the families that every cell needs."""
        return np.asarray(self.genes.str.fullmatch(ESSENTIAL_FAMILIES, case=False)) & ~self.apart


def arrange(
    guides: pd.DataFrame,
    counts: np.ndarray,
    control_genes: Sequence[str],
    control_guides: Sequence[str],
    options: HitselectOptions,
    ledger: Ledger,
) -> tuple[Library, np.ndarray]:
    """Group ``guides`` by gene, and keep the ``counts`` (samples, guides) of those that can be used."""
    guides, counts = _a_row_a_gene(guides, counts, ledger)
    partner = None
    if guides["gene2"].ne("").any():
        guides, control, partner = _of_constructs(guides, control_genes, ledger)
    else:
        control = named(guides["gene"], control_genes, "control_genes", "gene", ledger)
    control = control | named(guides["guide"], control_guides, "control_guides", "guide", ledger)
    robust, guessed = options.variant == "robust", not control.any()
    control = _controls_by_name(guides["gene"], robust, ledger) if guessed else control
    kept = _usable(guides, counts, control, ledger)
    if robust:
        copies = copied_guides(pd.factorize(guides["gene"])[0], counts) & kept
        kept &= ~_leave_out(guides, copies, "has the counts of another guide of its gene", ledger)
    if not kept.all():
        guides, counts, control = guides[kept], counts[:, kept], control[kept]
    names = guides["gene"].mask(guides["gene"].eq(""), NO_GENE)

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
    read = control & (counts > 0).any(0)
    doubt = NOT_NAMED if guessed else _doubt_about_controls(names[read], (~is_control).sum(), counts, read)
    normalize, null = _use_of_controls(names[read], doubt, options, ledger)
    library = Library(
        guides=pd.Index(guides["guide"].tolist()),
        gene=gene,
        pool=pool,
        genes=genes,
        control=is_control,
        pairs=None if partner is None else pairs_of(partner[kept][~control], gene[~control], genes, ledger),
        normalize=normalize,
        null_from_controls=null,
        cut_nowhere=_cut_nowhere(names[read]),
    )
    return library, counts


def _controls_by_name(genes: pd.Series, set_apart: bool, ledger: Ledger) -> np.ndarray:
    """Guides that cut nowhere escape the cost of cutting, so tested as genes they would be enriched hits."""
    likely = [*filter(_UNTARGETED.match, genes.unique().tolist())]
    control = genes.isin(likely).to_numpy()
    if not 0 < control.mean() < 0.5:  # or else the names mean something other
        return np.zeros(len(genes), bool)
    done = "were not tested as genes" if set_apart else "were tested as genes all the same"
    ledger.note(f"These look like controls, and {done}: {some(likely)}. control_genes says which are.")
    return control & set_apart


def _a_row_a_gene(guides: pd.DataFrame, counts: np.ndarray, ledger: Ledger) -> tuple[pd.DataFrame, np.ndarray]:
    """Give a guide whose cell lists several genes a row for each."""
    lists = {name: _GENE_BREAK.split(name) for name in guides["gene"].unique().tolist() if _GENE_LIST.fullmatch(name)}
    if not lists or guides["gene2"].ne("").any():
        return guides, counts
    ledger.note(f"A guide counts for each gene that its cell lists: {some(map(repr, lists))}.")
    genes = [
        [*dict.fromkeys(filter(None, lists[name]))] if name in lists else [name] for name in guides["gene"].tolist()
    ]
    rows = np.repeat(np.arange(len(guides)), [len(listed) for listed in genes])
    return guides.iloc[rows].reset_index(drop=True).assign(gene=[*chain(*genes)]), counts[:, rows]


def _of_constructs(
    guides: pd.DataFrame, control_genes: Sequence[str], ledger: Ledger
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame | None]:
    """Constructs of two guides with their group in the column gene; which are controls; and a pair's two genes."""
    both = pd.concat([guides["gene"], guides["gene2"]], ignore_index=True)
    neutral = named(both, control_genes, "control_genes", "gene", ledger)
    if not control_genes and (likely := [*filter(_UNTARGETED.match, both.unique().tolist())]):
        ledger.note(f"These were taken for the neutral partners: {some(likely)}. control_genes names others.")
        neutral = both.isin(likely).to_numpy()
    first, second = both.mask(neutral, "").to_numpy(object).reshape(2, -1)
    control = (first == "") & (second == "") & neutral.reshape(2, -1).any(0)
    low, high = np.minimum(first, second), np.maximum(first, second)
    paired = (low != "") & (low != high)
    groups = np.where(paired, low + PAIR_MARK + high, np.where(control, guides["gene"], high))
    partners = pd.DataFrame({"gene_a": low, "gene_b": high}).where(pd.Series(paired), axis=0)
    return guides.assign(gene=groups), control, partners if paired.any() else None


def _usable(guides: pd.DataFrame, counts: np.ndarray, control: np.ndarray, ledger: Ledger) -> np.ndarray:
    """All rows but those without a gene, those that repeat another, and a last one of totals."""
    total = np.zeros(len(guides), bool)
    total[-1] = bool(_TOTAL.fullmatch("".join(guides[["guide", "gene"]].iloc[-1])))
    blank = _leave_out(guides, guides["gene"].eq("").to_numpy() & ~control & ~total, "its gene is blank", ledger)
    if blank.any():
        first = guides[blank].iloc[0]
        ledger.note(
            f"{counted(blank.sum(), 'guide')} with a blank gene, from {first['where']} row {first['row']} on, "
            "took no part; control_guides can name them as controls."
        )
    return ~(blank | _repeats(guides, counts, ledger) | _leave_out(guides, total, "a row of totals", ledger))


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
    return 2 * sum(bool(_UNTARGETED.match(name)) for name in names.tolist()) > len(names)


def _doubt_about_controls(names: pd.Series, genes: int, counts: np.ndarray, control: np.ndarray) -> str:
    """Why the ``control`` guides, whose genes are ``names``, would make a poor null; nothing if they make a good one.

    A cut slows a cell wherever it falls, so beside guides that cut nowhere every gene looks depleted. A library of
    many ``genes`` has enough neutral ones to do without such guides.
    """
    if len(names) < FEWEST_CONTROLS:
        return f"{counted(len(names), 'control guide')} are too few ({FEWEST_CONTROLS} are needed)"
    if genes >= GENOME_SCALE and _cut_nowhere(names):
        return "beside controls that cut nowhere every gene looks depleted; null_from=controls uses them anyway"
    controls, others = np.array(
        [[np.median(row[control]), np.median(row[~control])] for row in map(np.nan_to_num, counts)]
    ).T
    if (SCARCE * controls <= others).all() and others.any():
        return "they have far fewer reads than the other guides in every sample; null_from=controls uses them anyway"
    return ""


def _use_of_controls(names: pd.Series, doubt: str, options: HitselectOptions, ledger: Ledger) -> tuple[str, bool]:
    """How to normalise, and whether the null comes from the control guides with reads, whose genes are ``names``."""
    count = len(names)
    _require_controls(count, options)
    trusted = not doubt
    asked = "controls" in (options.normalize, options.null_from) and count >= FEWEST_CONTROLS
    null = (trusted or asked) and options.null_from != "all"
    if count and not null and options.null_from == "auto" and doubt != NOT_NAMED:
        ledger.note(f"The controls were set apart, but the null comes from all guides, as {doubt}.")
    if null and _cut_nowhere(names) and (asked or options.variant != "robust"):
        ledger.note("The controls seem to cut nowhere. If the other guides cut DNA, that alone can pass for depletion.")
    return _normalisation(trusted or asked, options), null


def _normalisation(by_controls: bool, options: HitselectOptions) -> str:
    if options.normalize != "auto":
        return options.normalize
    return "controls" if by_controls else "median" if options.variant == "robust" else "depth"


def _require_controls(count: int, options: HitselectOptions) -> None:
    if options.normalize == "controls" and not count:
        raise InputError("normalize=controls, but no control guide has reads; set control_genes or control_guides")
    if options.null_from == "controls" and count < FEWEST_CONTROLS:
        raise InputError(
            f"null_from=controls needs {FEWEST_CONTROLS} control guides with reads, and there are {count}; "
            "name more in control_genes or control_guides"
        )
