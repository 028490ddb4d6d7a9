import numpy as np
import pytest

from hcs_torch.ops.blocks import capped
from hcs_torch.ops.reads.index import GuideIndex
from hcs_torch.ops.reads.matching import AMBIGUOUS, UNMAPPED, Cassette, Matcher, find_guides
from hcs_torch.ops.reads.packing import as_letters
from tests.count.fastq import reverse_complement


def slow_match(read, guides, cassettes, mismatches):
    """Every guide at every place, letter by letter."""
    read, places = read.upper(), []
    for cassette in cassettes:
        for start in cassette.offsets:
            for end in {start + len(guide) for guide in guides if start + len(guide) <= len(read)}:
                flanks = [*zip(read[:start][::-1], cassette.before[::-1], strict=False)]
                flanks += zip(read[end:], cassette.after, strict=False)
                errors = sum(flank not in (letter, "N") for letter, flank in flanks)
                if not (cassette.is_strict and errors > cassette.flank_letters / 2):
                    places.append((errors, start, end, cassette.reverse))
    fewest = min((place[0] for place in places), default=0)
    recognised = fewest <= min(cassette.flank_letters for cassette in cassettes) // 5
    fits = []
    for errors, start, end, reverse in places:
        for number, guide in enumerate(map(reverse_complement, guides) if reverse else guides):
            if len(guide) == end - start and (errors <= fewest + 1 or not recognised):
                differing = sum(a != b for a, b in zip(guide, read[start:end], strict=True))
                fits += [((differing, errors, -len(guide)), number)] * (differing <= mismatches)
    best = {number for rank, number in fits if rank == min(fits)[0]}
    if len(best) != 1:
        return AMBIGUOUS if best else UNMAPPED, False
    return best.pop(), min(fits)[0][0] == 0


def crowded_screen(random, lengths, cassettes):
    """Guides that overlap and differ in single letters, and reads of them with every kind of fault."""

    def letters(count, alphabet="ACGT"):
        return "".join(random.choice([*alphabet], count))

    def mutated(text, rate, alphabet):
        return "".join(letters(1, alphabet) if random.random() < rate else letter for letter in text)

    locus = letters(36)
    guides = sorted({mutated(locus[random.integers(5) :][: random.choice(lengths)], 0.03, "ACGT") for _ in range(40)})
    reads = []
    for _ in range(250):
        cassette, guide = random.choice(cassettes), random.choice(guides)
        lead = (letters(12) + cassette.before)[::-1][: random.choice(cassette.offsets)][::-1]
        read = lead + (reverse_complement(guide) if cassette.reverse else guide) + cassette.after + letters(5)
        read = mutated(read, 0.03, "ACGTNR.")[: random.integers(len(read) - 15, len(read) + 30)]
        reads.append(read.lower() if random.random() < 0.2 else read)
    return guides, reads


@pytest.mark.parametrize(
    ("lengths", "mismatches", "cassettes"),
    [
        ([20], 1, [Cassette(offsets=(0,))]),
        ([20], 0, [Cassette(offsets=(0, 1, 2))]),
        ([18, 19, 21], 1, [Cassette(offsets=(2, 5, 6, 9), before="CNCCG", after="GTTTTAGA")]),
        ([20], 1, [Cassette(offsets=(3,), before="C", is_strict=True)]),
        ([19, 20], 1, [Cassette(offsets=(2, 3, 6), before="CG", after="GT", is_strict=True)]),
        ([30, 31], 1, [Cassette(offsets=(4, 5), before="ACCG"), Cassette(offsets=(3,), reverse=True, after="CGGTG")]),
    ],
)
def test_matching_against_the_slow_twin(device, lengths, mismatches, cassettes):
    guides, reads = crowded_screen(np.random.default_rng(0), lengths, cassettes)
    with capped(0.05):
        found = Matcher(GuideIndex(as_letters(guides, device), mismatches), cassettes).match(as_letters(reads, device))
    expected = [slow_match(read, guides, cassettes, mismatches) for read in reads]
    assert list(zip(found.guide.tolist(), found.exact.tolist(), strict=True)) == expected
    assert sum(guide >= 0 for guide, _ in expected) > 80


def test_every_exact_copy_is_found(device):
    cassettes = [Cassette(offsets=(0, 7)), Cassette(offsets=(3,), reverse=True)]
    guides, reads = crowded_screen(np.random.default_rng(1), [19, 20], cassettes)
    found = find_guides(GuideIndex(as_letters(guides, device)), as_letters(reads, device))
    expected = {
        (row, number, offset, len(guide), reverse)
        for number, guide in enumerate(guides)
        for reverse, text in enumerate([guide, reverse_complement(guide)])
        for row, read in enumerate(reads)
        for offset in range(len(read))
        if read.upper().startswith(text, offset)
    }
    assert set(zip(*(part.tolist() for part in found), strict=True)) == expected
    assert len(expected) > 200
