"""What flawed reads and files do to the counts. benchmarks/count/calibration.py has more kinds."""

import pytest

from hcs_torch import InputError, count
from hcs_torch.experiments.count.simulate import PROMOTER, random_library
from tests.count.fastq import amplicon, misread, staircase, write_fastq

STEPS = list(range(1, 41))
CLUSTER = "@M1:7:FC:1:1101:15:{} 1:N:0:1"


@pytest.mark.parametrize("letter", "GN")
def test_two_dark_cycles_favour_no_guide(tmp_path, library, letter, device):
    cycle = len(PROMOTER) + 10
    reads = [misread(misread(read, cycle, letter), cycle + 3, letter) for read in staircase(library["sequence"])]
    result = count(write_fastq(tmp_path / "s.fq", reads), library, device=device)
    assert result.counts["s"].tolist() == STEPS
    assert "s.fq (cycle 33, 36)" in result.ledger.notes[0]


def test_a_letter_that_all_guides_share_is_no_dark_cycle(tmp_path, library):
    library["sequence"] = "G" + library["sequence"].str[1:]
    assert not count(write_fastq(tmp_path / "s.fq", map(amplicon, library["sequence"])), library).ledger.notes


def test_a_stranger_one_letter_from_a_guide_is_not_counted(tmp_path, library):
    reads = staircase(library["sequence"]) + [amplicon(misread(library["sequence"][3], 7))] * 200
    result = count(write_fastq(tmp_path / "s.fq", reads), library)
    assert result.counts["s"].tolist() == STEPS
    assert result.ledger.left_out[0].items == ["200 reads near GENE1_4"]


def test_a_letter_that_most_guides_have_wrong_makes_no_strangers(tmp_path, library):
    reads = 10 * staircase("A" + library["sequence"].str[1:])
    assert count(write_fastq(tmp_path / "s.fq", reads), library).counts["s"].tolist() == [10 * step for step in STEPS]


def test_a_guide_in_an_adapter_is_not_counted_but_a_second_vector_is(tmp_path, library, random):
    def elsewhere(guide):
        return f"{'ACTGACTGACTGACAGTCATGA'}{guide}CACGCTCTCAGT"

    reads, dimers = staircase(library["sequence"]), [elsewhere(library["sequence"][0])] * 300
    assert count(write_fastq(tmp_path / "s.fq", reads + dimers), library).counts["s"].tolist() == STEPS
    second = count(write_fastq(tmp_path / "s.fq", [*reads, *map(elsewhere, library["sequence"][:8])]), library)
    assert second.counts["s"].tolist() == [step + (step <= 8) for step in STEPS]
    other = random_library(30, random)
    other.loc[0, "sequence"] = library["sequence"][0]
    with pytest.raises(InputError, match="no guide of the library"):
        count(write_fastq(tmp_path / "s.fq", reads + dimers), other)


def test_the_same_reads_never_count_twice_unsaid(tmp_path, library):
    reads = 2 * staircase(library["sequence"])
    for name in ("s_S1_L001_R1_001.fq", "s_S1_L002_R1_001.fq", "t.fq.gz"):
        write_fastq(tmp_path / name, reads, CLUSTER)
    result = count(tmp_path, library)
    assert result.samples["reads"].tolist() == [len(reads)] * 2
    assert result.checks.set_index("name")["status"]["Distinct samples"] == "fail"
    joined = write_fastq(tmp_path / "s.fq", reads + reads[:5], CLUSTER)
    with pytest.raises(InputError, match="the lanes or the joined file"):
        count(tmp_path, library)
    joined.write_bytes(2 * joined.read_bytes())
    with pytest.raises(InputError, match="again as read 1,646"):
        count(joined, library)
