"""Transcripts that a screen's reagents silence through their seeds (GESS), from tables."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, counted, some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.plates.seeds import Members, gess
from hcs_torch.tables.sequences import Strand, seed_codes

FEWEST_NUCLEOTIDES = 0.9  # the share of a transcript file's letters; a protein's would be under half

_BASE_CODES = np.full(256, 4, np.uint8)
_BASE_CODES[list(b"ACGUTacgut")] = [0, 1, 2, 3, 3] * 2


def pool_members(text: str) -> list[str]:
    """The sequences in a cell. A pool lists them with semicolons, commas, bars or slashes between."""
    return [part for part in re.split(r"[;,|/]", text) if part.strip()]


def seed_members(sequences: Sequence[str], strand: Strand, device: torch.device, ledger: Ledger) -> Members | None:
    """The seeds of each reagent, if any has one."""
    pools = [pool_members(text) for text in sequences]
    sizes = np.array([len(pool) for pool in pools])
    texts = [text for pool in pools for text in pool]
    seed = seed_codes(texts, strand)
    known = seed >= 0
    if not known.any():
        return None
    ledger.leave_out("sequence", "not a nucleotide sequence", (texts[at] for at in np.flatnonzero(~known)))
    if without := int((sizes == 0).sum()):
        ledger.note(f"No sequence is given for {counted(without, 'reagent')}, whose seeds are unknown.")
    reagent = np.arange(len(pools)).repeat(sizes)[known]
    return Members(*(torch.tensor(part, device=device) for part in (reagent, seed[known], 1 / sizes[reagent])))


def offtarget_table(
    values: Tensor, names: Sequence[str], members: Members, transcripts: Mapping[str, str]
) -> pd.DataFrame:
    """A row a transcript and feature, the most significant first: direction, matched, expected, p and fdr.

    ``values`` (features, reagents) holds each reagent's score from before any correction for seeds, and ``names``
    names the features.
    """
    bases = _BASE_CODES[np.frombuffer("".join(transcripts.values()).encode("ascii", "replace"), np.uint8)]
    letters = len(bases) - sum(sequence.count("N") for sequence in transcripts.values())  # repeats may be masked
    if (bases < 4).sum() <= FEWEST_NUCLEOTIDES * letters:
        raise InputError(f"transcripts holds no nucleotide sequences ({some(transcripts, 3)}); give mRNAs or 3' UTRs")
    lengths = torch.tensor([len(sequence) for sequence in transcripts.values()], device=values.device)
    found = gess(values[:, members.reagent], members.seed, torch.tensor(bases, device=values.device), lengths)
    table = pd.DataFrame(
        {
            "transcript": [*transcripts] * len(names),
            "feature": pd.Index(names).repeat(len(transcripts)),
            "direction": np.where(found.high.flatten().cpu().numpy(), "high", "low"),
            **{name: getattr(found, name).flatten().cpu().numpy() for name in ("matched", "expected", "p")},
            "fdr": adjust(found.p.flatten()).cpu().numpy(),
        }
    )
    return table.sort_values("p", kind="stable", ignore_index=True)
