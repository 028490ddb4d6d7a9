"""The report of a count: each sample's reads, the library's evenness, and a card for every sample and gene."""

import numpy as np
import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.count.method.analysis import CountResult
from hcs_torch.experiments.count.options import CountOptions
from hcs_torch.ops.reads.matching import FLANK
from hcs_torch.report import Bars, Cards, Column, Lines, Plot, Report, Section, Table

PERCENTILES = np.linspace(0, 100, 101)
FATES = {
    "exact match": "#1f6fb2",
    "one mismatch": "#7fb6e0",
    "fits two guides": "#e8a33d",
    "swapped pair": "#9467bd",
    "no guide": "#b8b8b8",
}

COLUMNS = {
    "mapped": Column("Mapped", "The reads that were counted for a guide, or for a pair."),
    "mapped_share": Column("Mapped share", "The share of all reads that were counted.", percent=True),
    "exact": Column("Exact", "The share of all reads that match their guide letter for letter.", percent=True),
    "ambiguous": Column("Ambiguous", "The share of all reads that fit two guides equally well.", percent=True),
    "zero": Column("Guides without a read", "The share of the library that has no read in the sample.", percent=True),
    "reads_per_guide": Column("Reads a guide", "The mapped reads over the number of guides."),
    "swapped": Column(
        "Swapped", "Of the reads with two known guides, the share that the library does not pair.", percent=True
    ),
    "file": Column("File", "The FASTQ file."),
    "position": Column("Guide of the pair", "1 for the library's first column of sequences, and 2 for its second."),
    "strand": Column("Strand", "Whether reads hold the guide as the library writes it, or its reverse complement."),
    "offsets": Column("Offsets", "How many letters come before the guide. Staggered primers give several."),
    "before": Column("Letters before", "The constant letters that are read just before the guide; N varies."),
    "after": Column("Letters after", "The constant letters that are read just after the guide; N varies."),
    "sequence": Column("Sequence", "What stands in the guide's place or, if that was not found, starts the read."),
    "share": Column("Share of reads", "The share of all of the sample's reads.", percent=True),
    "fate": Column("Outcome", "What became of the reads."),
    "percentile": Column("Guides, from the rarest (%)", "The share of guides that have at most so many reads."),
    "reads_plus_one": Column("Reads + 1", "A guide's reads, plus 1 so that none fits a logarithmic axis."),
    "gene1": Column("First gene", "The gene of the pair's first guide."),
    "gene2": Column("Second gene", "The gene of the pair's second guide."),
}


def report(result: CountResult, options: CountOptions) -> Report:
    """Everything below the checks and the summary."""
    names = result.samples["sample"].tolist()
    fates, spread = _fates(result.samples), _spread(result.counts, names)
    by_sample = {"*": "The reads in this sample."}
    evenness = Plot(
        "Reads of each guide",
        [Lines(spread, "percentile", "reads_plus_one", colour="sample")],
        "A flat line is an even library. Guides that were lost or selected against pull its left end down.",
        log_y=True,
    )
    outcome = Plot(
        "What became of the reads",
        [Bars(fates, "share", "sample", colour="fate")],
        "Blue reads are counted.",
        colours=FATES,
    )
    files = Table(
        "Where the guides lie", result.files, "Learned from each file's own reads.", wide=True, file="files.csv"
    )
    unmapped = Table(
        "Commonest unmapped sequences",
        result.unmapped.sort_values("share", ascending=False, kind="stable"),
        "Estimated from a few thousand unmapped reads of each file. A common one is an empty vector, a primer dimer "
        "or a guide that the library lacks.",
        wide=True,
        file="unmapped.csv",
    )
    counts = Table("Counts", result.counts, wide=True, columns=by_sample, file="counts.csv")
    return Report(
        [
            Section("Samples", [Table("Samples", result.samples, wide=True, file="samples.csv"), outcome, evenness]),
            Section("Reads", [files, unmapped]),
            Section("Guides", [counts]),
        ],
        _methods(result, options),
        cards=[Cards("sample", result.samples, [outcome, evenness, files, unmapped]), _gene_cards(result, by_sample)],
        columns=COLUMNS,
    )


def _fates(samples: pd.DataFrame) -> pd.DataFrame:
    swapped = samples["mapped_share"] * samples["swapped"] / (1 - samples["swapped"]) if "swapped" in samples else 0
    shares = [samples["exact"], samples["mapped_share"] - samples["exact"], samples["ambiguous"], swapped]
    table = pd.DataFrame(dict(zip(FATES, shares, strict=False))).fillna(0)
    table["no guide"] = (1 - table.sum(axis=1)).clip(lower=0)
    table = table.loc[:, table.any()].assign(sample=samples["sample"])
    return table.melt("sample", var_name="fate", value_name="share")


def _spread(counts: pd.DataFrame, samples: list[str]) -> pd.DataFrame:
    places = np.rint(PERCENTILES / 100 * (len(counts) - 1)).astype(int)
    return pd.DataFrame(
        {
            "sample": np.repeat(np.array(samples, object), len(places)),
            "percentile": np.tile(PERCENTILES, len(samples)),
            "reads_plus_one": np.concatenate([np.sort(counts[name].to_numpy())[places] + 1 for name in samples]),
        }
    )


def _gene_cards(result: CountResult, by_sample: dict[str, str]) -> Cards:
    keys = [name for name in result.library.names if name != "guide"]
    titles = {"gene": "Its guides", "gene1": "Pairs in which it is first", "gene2": "Pairs in which it is second"}
    guides = pd.concat([result.counts[key] for key in keys]).value_counts(sort=False)
    return Cards(
        "gene",
        guides.rename_axis("gene").reset_index(name="guides"),
        [Table(titles[key], result.counts, wide=True, columns=by_sample, key=key, file="counts.csv") for key in keys],
        file="counts.csv",
    )


def _methods(result: CountResult, options: CountOptions) -> str:
    kind = "guide pair" if result.library.is_paired else "guide"
    rule = "only if it matched exactly"
    if options.mismatches:
        rule = "if it matched exactly or, failing that, with one mismatch (N counted as a mismatch)"
    sentences = [
        f"Reads from {counted(result.files['file'].nunique(), 'FASTQ file')} were matched to a library of "
        f"{counted(len(result.counts), kind)}, and summed into {counted(len(result.samples), 'sample')}.",
        f"For each file, the strand, the offsets of the guide and up to {FLANK} constant bases on each side of it were "
        "learned from exact matches, and these flanks were used to place the guide in each read.",
        f"A read was assigned to a guide {rule}; one that fitted two guides equally well was discarded.",
        "Cycles that gave only G or N were ignored, and base qualities were not used.",
    ]
    if options.mismatches:
        sentences.append("Reads with a mismatch were discarded where a guide had far more than errors explained.")
    if result.library.is_paired:
        sentences.append("A pair was counted only if the library lists its two guides together, in that order.")
    return " ".join(sentences)
