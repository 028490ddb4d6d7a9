import numpy as np
import pandas as pd
import pytest

from hcs_torch.errors import InputError
from hcs_torch.experiments.count.api import count
from hcs_torch.experiments.count.method import lanes
from hcs_torch.experiments.count.read import fastq
from hcs_torch.experiments.count.simulate import PROMOTER, SCAFFOLD, amplicons, as_matrix, random_library, with_errors
from tests.count.fastq import amplicon, misread, reverse_complement, staircase, write_fastq

STEPS = list(range(1, 41))


@pytest.fixture
def counted(tmp_path):
    def run(reads, library, **settings):
        return count(write_fastq(tmp_path / "s.fastq", reads), library, **settings)

    return run


def test_the_demo_passes_its_checks():
    result = count()
    assert result.checks["status"].tolist() == ["pass"] * 3
    assert result.unmapped["sequence"][0] == "GAGACGGTTGTAAATGAGCA"  # the empty vector


def test_mageck_demo_is_counted_exactly(data):
    result = count(data / "pooled/fastq", data / "pooled/fastq_library.txt.gz", mismatches=0)
    theirs = pd.read_csv(data / "pooled/reference/fastq.mageck2.count.txt.gz", sep="\t", index_col=0)
    ours = result.counts.set_index("guide").loc[theirs.index]
    assert ours[["gene", "test1", "test2"]].to_numpy().tolist() == theirs.to_numpy().tolist()


@pytest.mark.parametrize("strand", ["forward", "reverse", "both"])
def test_staggers_strand_and_flanks_are_found(counted, library, strand):
    reads = staircase(library["sequence"])
    turned = {"forward": (), "reverse": (0, 1, 2), "both": (1,)}[strand]
    result = counted([reverse_complement(read) if at % 3 in turned else read for at, read in enumerate(reads)], library)
    assert result.counts["s"].tolist() == STEPS
    found = {row.strand: (row.offsets, row.before, row.after) for row in result.files.itertuples()}
    expected = {
        "forward": ("22 23 24 25 26 28 29 30", PROMOTER[-8:], SCAFFOLD[:8]),
        "reverse": ("20 21 22 24 25 26 27 28", reverse_complement(SCAFFOLD[:8]), reverse_complement(PROMOTER[-8:])),
    }
    assert found == (expected if strand == "both" else {strand: expected[strand]})


def test_reads_within_one_mismatch_go_to_their_guide_among_overlapping_ones(counted, random):
    tiled = "".join(random.choice([*"ACGT"], 520))  # a guide starts at every letter
    sequences = [*random_library(100, random)["sequence"], *(tiled[start : start + 20] for start in range(500))]
    library = pd.DataFrame({"guide": range(900), "sequence": sequences, "gene": "G"})
    guides, truth = as_matrix(library["sequence"]), random.integers(900, size=20_000)
    clean = amplicons(guides[truth], random)
    reads = with_errors(clean, 0.015, random)
    offset = np.array([read.tobytes().find(PROMOTER.encode()) + len(PROMOTER) for read in clean])
    errors = np.take_along_axis(reads != clean, offset[:, None] + np.arange(20), 1).sum(1)
    for mismatches in (0, 1):
        result = counted([read.tobytes().decode() for read in reads], library, mismatches=mismatches)
        expected = np.bincount(truth[errors <= mismatches], minlength=900)
        assert np.abs(result.counts["s"] - expected).sum() <= 0.0005 * expected.sum()


def test_an_exact_match_wins_and_a_tie_counts_for_neither(counted, library):
    first, other = library["sequence"][:2]
    library.loc[2, "sequence"] = misread(first, 5)  # one letter from the first
    library.loc[3, "sequence"] = misread(misread(other, 0), 19)  # two from the other
    reads = [first, misread(first, 5), misread(first, 5, "N"), misread(other, 0), misread(other, 7, "N"), other]
    reads += [misread(misread(other, 7, "N"), 9), misread(other, 3, "R")]
    result = counted(map(amplicon, reads), library)
    assert result.counts["s"][:5].tolist() == [1, 3, 1, 0, 0]
    assert result.samples.loc[0, ["reads", "mapped", "exact", "ambiguous"]].tolist() == [8, 5, 3 / 8, 2 / 8]
    assert counted(map(amplicon, reads), library, mismatches=0).counts["s"][:5].tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("turn", [str, reverse_complement])
def test_guides_of_mixed_lengths_that_hold_each_other(counted, library, turn):
    whole = library["sequence"][30]
    nested = [whole[:19], whole[1:], whole[:17], whole + "G", whole + "GT", "G" + whole, "CCG" + whole[:17]]
    library.loc[: len(nested) - 1, "sequence"] = nested
    assert counted(map(turn, staircase(library["sequence"])), library).counts["s"].tolist() == STEPS


def test_places_that_come_late_in_a_file_are_counted(counted, library, monkeypatch):
    monkeypatch.setattr(lanes, "SURVEYED", 50)
    reads = sorted(staircase(library["sequence"]), key=lambda read: read.index(PROMOTER))
    reads[-100:] = map(reverse_complement, reads[-100:])
    assert counted(reads, library).counts["s"].tolist() == STEPS
    assert counted(["N" * 70] * 60 + reads, library).counts["s"].tolist() == STEPS


def test_a_read_that_ends_within_its_guide_does_not_borrow_letters(counted, library):
    guide = library["sequence"][0]
    reads = [amplicon(guide, length=length) for length in (70, 43, 42, 41, 30, 0, 60)]
    assert counted(reads, library).samples.loc[0, ["reads", "mapped"]].tolist() == [7, 4]


def test_a_bad_sample_is_named_with_its_commonest_sequences(tmp_path, library):
    stranger, dimer = "ACGT" * 5, "AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC"
    good = staircase(library["sequence"])
    write_fastq(tmp_path / "good.fq", good)
    write_fastq(tmp_path / "poor.fq", good[:200] + [amplicon(stranger, at) for at in range(500)] + [dimer] * 300)
    write_fastq(tmp_path / "void.fq", [])
    result = count(tmp_path, library)
    check = result.checks.set_index("name").loc["Mapped reads"]
    assert check["status"] == "fail"
    assert f"poor maps 20%; its commonest unmapped sequences are {stranger} (50.0%), {dimer} (30.0%)" in check["detail"]
    assert "void maps 0%" in check["detail"]
    assert "good" not in check["detail"]
    assert result.samples["zero"].tolist() == [0, 0.5, 1]


def test_another_screens_library_is_an_error(counted, library, random):
    with pytest.raises(InputError, match=r"no guide of the library is in s\.fastq"):
        counted(staircase(library["sequence"]), random_library(10, random))


def paired_library(library, pairs):
    first, second = (library.iloc[list(rows)].reset_index(drop=True) for rows in zip(*pairs, strict=True))
    columns = {"seq_a": first["sequence"], "seq_b": second["sequence"], "gene_a": first["gene"]}
    return pd.DataFrame({"id": [f"p{number}" for number in range(len(pairs))], **columns, "gene_b": second["gene"]})


@pytest.mark.parametrize("arrangement", ["mates", "mates, second first", "one read", "one read, reversed"])
def test_pairs_are_counted_and_swaps_are_not(tmp_path, library, arrangement, monkeypatch, device):
    monkeypatch.setattr(fastq, "BLOCK_BYTES", 3000)  # the mates' blocks differ in their number of reads
    pairs = [(number, (number + 5) % 12) for number in range(12)] + [(5, 0)]
    drawn = [pair for number, pair in enumerate(pairs) for _ in range(number + 1)] + [(0, 1)] * 9
    first, second = ([library["sequence"][guide] for guide in guides] for guides in zip(*drawn, strict=True))
    first[-10] = misread(first[-10], 4)
    mates = [
        [amplicon(guide, at) for at, guide in enumerate(first)],
        [f"CTAAAAC{reverse_complement(g)}CG" for g in second],
    ]
    if arrangement.startswith("mates"):
        for number, reads in enumerate(mates if arrangement == "mates" else mates[::-1], 1):
            write_fastq(tmp_path / f"s_R{number}.fastq.gz", reads, f"@r{{}}/{number}")
    else:
        reads = [f"{start}CACCG{guide}GTTTA" for start, guide in zip(mates[0], second, strict=True)]
        write_fastq(tmp_path / "s.fastq", reads if arrangement == "one read" else map(reverse_complement, reads))
    result = count(tmp_path, paired_library(library, pairs), device=device)
    assert result.counts.columns.tolist() == ["guide", "gene1", "gene2", "s"]
    assert result.counts["s"].tolist() == STEPS[:13]
    assert result.samples.loc[0, ["reads", "swapped", "exact"]].tolist() == [100, 0.09, 0.9]


def test_with_every_pair_in_both_orders_the_first_guide_is_that_of_r1(tmp_path, library):
    pairs = [(first, second) for first in range(3) for second in range(3)]
    drawn = [pair for number, pair in enumerate(pairs) for _ in range(number + 1)]
    for mate, guides in enumerate(zip(*drawn, strict=True), 1):
        write_fastq(tmp_path / f"s_S1_L001_R{mate}_001.fastq", [amplicon(library["sequence"][at]) for at in guides])
    result = count(tmp_path, paired_library(library, pairs))
    assert result.counts["s"].tolist() == STEPS[:9]
    assert "100% of all pairs" in result.checks.set_index("name")["detail"]["Swapped pairs"]


@pytest.mark.parametrize("cycle", [len(PROMOTER) + 1, len(PROMOTER) + 12])
def test_a_failed_cycle_hides_no_stagger(counted, library, cycle):
    reads = [misread(read, cycle, "N") for read in staircase(library["sequence"])]
    assert counted(reads, library).counts["s"].tolist() == STEPS


@pytest.mark.parametrize("mark", [";", "_", " + "])
def test_one_column_may_name_both_genes_of_a_pair(counted, library, mark):
    table = paired_library(library, [(first, (first + 5) % 12) for first in range(12)])
    reads = [f"{PROMOTER}{row.seq_a}{SCAFFOLD[:12]}{row.seq_b}" for row in table.itertuples()]
    joined = table[["id", "seq_a", "seq_b"]].assign(gene=table["gene_a"] + mark + table["gene_b"])
    pd.testing.assert_frame_equal(counted(reads, joined).counts, counted(reads, table).counts)
