"""Seed effects: what they add to each reagent, and a table of the seeds."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import counted
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.plates.hits import Design, treatment_test
from hcs_torch.ops.plates.seeds import SEEDS, Members, for_reagents, seed_effects
from hcs_torch.ops.segments import take
from hcs_torch.tables.sequences import seed_names

BYTES_PER_MEMBER = 160
FEWEST_WITH_MATES = 0.3  # the share of siRNAs whose seed recurs in another gene; below it, most seeds go uncorrected


def correct_seeds(
    values: Tensor, names: pd.Series, gene: Tensor, members: Members, ledger: Ledger
) -> tuple[Tensor, pd.DataFrame]:
    """What their seeds add to ``values`` (columns, reagents), and a row for each seed and column."""
    seeds, place, reagents = members.seed.unique(return_inverse=True, return_counts=True)
    # A seed is tested as a gene is, with the genes that carry it in the place of reagents.
    pairs, carrier = (place * len(gene) + gene[members.reagent]).unique(return_inverse=True)
    design = Design(carrier, pairs // len(gene))
    has_mates = torch.bincount(design.treatment) > 1

    def work(block: slice) -> tuple[Tensor, Tensor, Tensor]:
        effects = seed_effects(values[block], gene, members)
        by_bulk = torch.full_like(effects[:, 0], torch.nan)
        p = treatment_test(take(values[block], members.reagent), design, by_bulk).log_p.exp().where(has_mates, 1)
        return for_reagents(effects, members, len(gene)), take(effects, seeds), p.nan_to_num_(1)

    bytes_each = BYTES_PER_MEMBER * (len(members.seed) + SEEDS)
    blocks = in_blocks(work, len(values), bytes_each, values.device, "Fitting seeds")
    added, effect, p = (torch.cat(part) for part in zip(*blocks, strict=True))
    table = pd.DataFrame(
        {
            "seed": seed_names(seeds.cpu().numpy()) * len(names),
            "feature": names.to_numpy().repeat(len(seeds)),
            "reagents": np.tile(reagents.cpu().numpy(), len(names)),
            "effect": effect.flatten().cpu().numpy(),
            "p": p.flatten().cpu().numpy(),
            "fdr": adjust(p.flatten()).cpu().numpy(),
        }
    )
    _check(values, added, names, float(has_mates[place].float().mean()), len(seeds), ledger)
    return added, table.iloc[np.lexsort((-table["effect"].abs(), table["p"]))].reset_index(drop=True)


def _check(values: Tensor, added: Tensor, names: pd.Series, with_mates: float, seeds: int, ledger: Ledger) -> None:
    def variance(part: Tensor) -> Tensor:
        return (part - part.nanmean(1, keepdim=True)).square().nanmean(1)

    share = (1 - variance(values - added) / variance(values)).nan_to_num_().cpu()
    enough = with_mates >= FEWEST_WITH_MATES
    ledger.check(
        "Seed effects",
        "pass" if enough else "warn",
        f"The reagents have {counted(seeds, 'seed')}, and {with_mates:.0%} share theirs with another gene's. Seeds "
        f"accounted for up to {share.max():.0%} of the variance ({names.iloc[int(share.argmax())]}), which was "
        "removed; half is common with single siRNAs."
        + ("" if enough else " So few seeds recur that most off-target effects remain."),
    )
