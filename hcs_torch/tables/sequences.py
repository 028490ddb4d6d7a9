"""The sequences of siRNAs and hairpins: their column, and the seed of each guide strand."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from hcs_torch.tables.columns import OFF, candidates

Strand = Literal["guide", "passenger"]

SEQUENCE_HEADERS = (
    *("guidesequence", "guidestrand", "antisensesequence", "antisensestrand", "antisense"),
    *("sequence", "seq", "sirnasequence", "sirnaseq", "shrnasequence", "sequences"),
)
BASES = "ACGU"
SEED = slice(1, 8)  # bases 2 to 8 of the guide
SEED_LENGTH = 7
DUPLEX = 19  # paired bases; what follows them is an overhang

_DIGITS = str.maketrans("ACGUT", "01233")
_COMPLEMENT = str.maketrans("ACGUT", "UGCAA")
_DECORATION = re.compile(r"^5['′’]-?|-?3['′’]$|\s|(?<=[ACGUT])(DT)+(?=$|-?3)")


def sequence_column(header: Iterable[str], named: str | None = None) -> str | None:
    """The ``named`` column of sequences, or else the one with a usual name, if any."""
    return None if named == OFF else next(iter(candidates(header, SEQUENCE_HEADERS, named)), None)


def seed_codes(sequences: Iterable[str], strand: Strand = "guide") -> np.ndarray:
    """Each sequence's seed as a number in base 4, or -1 for text that is no sequence.

    A ``passenger`` strand, which reads as the target does, pairs with the guide over its first 19 bases.

    >>> seed_names(seed_codes(["UAGCUUAUCAGACUGAUGUtt", "n/a"])[:1]), seed_codes(["n/a"]).tolist()
    (['AGCUUAU'], [-1])
    >>> seed_names(seed_codes(["ACATCAGTCTGATAAGCTAdTdT"], "passenger"))
    ['AGCUUAU']
    """

    def code(sequence: str) -> int:
        bases = sequence.upper()
        bases = _DECORATION.sub("", bases) if bases.strip("ACGUT") else bases
        if strand == "passenger":
            bases = bases[:DUPLEX][::-1].translate(_COMPLEMENT) if len(bases) >= DUPLEX else ""
        usable = len(bases) >= SEED.stop and not bases.strip("ACGUTN") and "N" not in bases[SEED]
        return int(bases[SEED].translate(_DIGITS), 4) if usable else -1

    return np.array([code(sequence) for sequence in sequences], np.int64)


def seed_names(codes: np.ndarray) -> list[str]:
    """The seeds that :func:`seed_codes` numbered, as RNA from 5' to 3'."""
    digits = codes[:, None] // 4 ** np.arange(SEED_LENGTH - 1, -1, -1) % 4
    return ["".join(bases) for bases in np.array(list(BASES))[digits].tolist()]
