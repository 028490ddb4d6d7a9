"""Whether each sample's reads can carry a screen."""

from collections.abc import Mapping

import pandas as pd

from hcs_torch.errors import some
from hcs_torch.experiments.count.method.library import Library
from hcs_torch.ledger import Ledger, Status, grade, worst
from hcs_torch.tables.values import span

# The limits at which a check warns and fails.
MAPPED = {"warn": 0.65, "fail": 0.4}  # MAGeCK's guidelines ask for 65%
READS_PER_GUIDE = {"warn": 100, "fail": 20}  # at 20 reads, counting alone makes a guide's ratio uncertain by a third
ZERO = {"warn": 0.1, "fail": 0.5}  # of the most even sample: selection may rightly empty the others
SWAPPED = {"warn": 0.15, "fail": 0.4}  # lentivirus and PCR swap about a tenth of guides that lie close together

NAMED = 3  # samples in a check's detail, and unmapped sequences of each


def check_samples(samples: pd.DataFrame, unmapped: pd.DataFrame, library: Library, ledger: Ledger) -> None:
    """Record the checks of all ``samples``."""
    samples = samples.set_index("sample")
    _check_mapping(samples["mapped_share"], unmapped, ledger)
    _check_depth(samples["reads_per_guide"], ledger)
    _check_representation(samples, ledger)
    if library.is_paired:
        _check_swaps(samples["swapped"].dropna(), library, ledger)


def _graded(values: pd.Series, limits: Mapping[str, float]) -> tuple[Status, pd.Series]:
    """The worst status, and the values that do not pass, the worst first."""
    statuses = values.map(lambda value: grade(value, **limits))
    return worst(statuses), values[statuses != "pass"].sort_values(ascending=limits["fail"] < limits["warn"])


def depth_in_words(reads: pd.Series) -> str:
    """The range of the samples' ``reads`` a guide.

    >>> depth_in_words(pd.Series([0.9, 1.2])), depth_in_words(pd.Series([90.0, 1200.0]))
    ('1 read', '90 to 1,200 reads')
    """
    return f"{span(reads, ',.0f')} {'read' if round(reads.max()) == 1 else 'reads'}"


def _check_mapping(share: pd.Series, unmapped: pd.DataFrame, ledger: Ledger) -> None:
    status, poor = _graded(share, MAPPED)
    detail = f"{span(share, '.0%')} of a sample's reads match the library; {MAPPED['warn']:.0%} or more is usual."
    for sample, value in poor.head(NAMED).items():
        commonest = unmapped[unmapped["sample"] == sample].head(NAMED)
        listed = ", ".join(f"{row.sequence or 'an empty read'} ({row.share:.1%})" for row in commonest.itertuples())
        detail += f" {sample} maps {value:.0%}" + (
            f"; its commonest unmapped sequences are {listed}." if listed else "."
        )
    if len(poor) > NAMED:
        detail += f" So little maps in {some(poor.index[NAMED:], 20)} too."
    if len(poor):
        detail += " They are counted all the same. Look for primer dimers, an empty vector or another library."
    ledger.check("Mapped reads", status, detail)


def _check_depth(depth: pd.Series, ledger: Ledger) -> None:
    status, shallow = _graded(depth, READS_PER_GUIDE)
    detail = f"A sample has {depth_in_words(depth)} a guide; {READS_PER_GUIDE['warn']} or more is usual."
    if len(shallow):
        detail += f" Counts are noisy in {some(shallow.index)}: sequence deeper, or expect only strong hits."
    ledger.check("Sequencing depth", status, detail)


def _check_representation(samples: pd.DataFrame, ledger: Ledger) -> None:
    best = samples["zero"].idxmin()
    zero, gini = samples.loc[best, ["zero", "gini"]]
    status = grade(zero, **ZERO)
    detail = (
        f"In the most complete sample, {best}, {zero:.1%} of the guides have no read and the Gini index is {gini:.2f}; "
        "for a plasmid or an early sample, under 1% and about 0.1 are usual."
    )
    if status != "pass":
        detail += " Unless all samples were selected, guides were lost, or the library lists some that were not used."
    elif len(emptied := samples.index[samples["zero"] > ZERO["fail"]]):
        status = "warn"
        detail += f" Most guides have no read in {some(emptied)}: right after a strong selection, else a failed sample."
    ledger.check("Library representation", status, detail)


def _check_swaps(swapped: pd.Series, library: Library, ledger: Ledger) -> None:
    status, high = _graded(swapped, SWAPPED)
    detail = (
        f"Of the reads with two known guides, {span(swapped, '.1%')} pair them as the library does not; "
        f"up to {SWAPPED['warn']:.0%} is usual. Those are not counted."
    )
    first, second = (len(set(guides)) for guides in library.sequences.T)
    if (listed := len(library.sequences) / (first * second)) > 0.1:
        detail += f" The library has {listed:.0%} of all pairs of its guides, so that share of swaps goes unseen."
    if len(high):
        detail += f" Swaps blur the effects of pairs in {some(high.index)}; fewer PCR cycles reduce them."
    ledger.check("Swapped pairs", status, detail)
