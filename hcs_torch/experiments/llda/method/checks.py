"""Whether the screens can carry mechanisms."""

import numpy as np
import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.llda.method.background import Background
from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.ledger import Ledger, grade
from hcs_torch.ops.topics.noise import TAIL_Z

MOST_LISTED = 4  # groups of experiments in one check
CROWDED = 0.8  # share of hits among all scores, beyond which they cannot be hits
WIDE = 2.5  # times the noise of the quieter experiments: what looks like noise may then be the response of most genes


def check_hits(experiments: pd.DataFrame, genes: int, recipe: Recipe, ledger: Ledger) -> None:
    """Whether most experiments have hits, and most scores are none."""
    hits = experiments["hits"]
    if (share := hits.mean() / genes) > CROWDED:
        detail = (
            f"{share:.0%} of all scores count as hits, where a few per cent are usual, so their floor drowns the "
            "drugs' effects. Raise cutoff, or unset cutoff and scores."
        )
        ledger.check("Hits", "fail", detail)
        return
    active = hits[hits > 0]
    detail = f"{len(active):,} of {counted(len(hits), 'experiment')} have genes that stand out from their noise"
    detail += f" (a median of {active.median():,.0f})." if len(active) else "."
    detail += " In a screen at active doses, most do."
    if len(active) < len(hits):
        detail += " The others get no neighbour and no topic."
    status = grade(len(active) / len(hits), warn=0.5, fail=0.1)
    if status != "pass":
        detail += f" Check that {recipe.sensitive} scores mean sensitive, and any cutoff."
    ledger.check("Hits", status, detail)


def check_noise(noise: pd.Series, with_hits: pd.Index, ledger: Ledger) -> None:
    """Whether an experiment without hits owes that to a wide spread. ``noise`` is each one's sd, if it is known."""
    noise = noise[noise > 0]
    if len(noise) < 2:
        return
    wide = noise.index[(noise > WIDE * noise.quantile(0.25)) & ~noise.index.isin(with_hits)]
    if wide.empty:
        detail = f"No experiment without hits has over {WIDE:g} times the spread of the quieter ones."
        ledger.check("Noise", "pass", detail)
        return
    detail = (
        f"No gene stands out in {some(wide)}, but the scores spread over {WIDE:g} times as widely as in the quieter "
        "experiments, which inert compounds seldom do. These were left out. If that is the response of most genes and "
        "not noise, set cutoff to the score that a hit must pass."
    )
    ledger.check("Noise", "warn", detail)


def check_background(background: Background, genes: pd.Index, ledger: Ledger) -> None:
    """Whether experiments share anything that is no drug's doing."""
    names, found = background.names, []
    if (common := background.common) is not None:
        responders = genes[np.argsort(-common, kind="stable")[: (common > TAIL_Z).sum()]]
        found.append(f"Nearly every experiment makes {some(responders)} sensitive, so that was taken out.")
    if batches := background.batches:
        listed = (f"{some(sorted(names[batch.members]), 3)}, as {batch.evidence}" for batch in batches[:MOST_LISTED])
        found.append(f"The batch effect of {counted(len(batches), 'group')} was taken out: {'; '.join(listed)}.")
    if len(erratic := genes[background.erratic]):
        found.append(f"Replicates seldom repeat the hits of {some(erratic)}, so those strains were left out.")
    if background.strays:
        found.append(f"Replicates did not repeat {counted(background.strays, 'wild score')}, taken as missing.")
    if found:
        found.append("The hits that this cost are in background.csv. If they are real, set remove_background=false.")
    for groups, what in ((background.copies, "are copies"), (background.twins, "share their noise")):
        if groups:
            listed = (" and ".join(sorted(names[members])[:MOST_LISTED]) for members in groups[:MOST_LISTED])
            found.append(f"These {what}, and were not compared with each other: {'; '.join(listed)}.")
    clean = "No batch, no response of nearly all experiments and no copied experiment was found."
    ledger.check("Background", "warn" if found else "pass", " ".join(found) or clean)


def check_sharing(experiments: pd.DataFrame, model: LldaModel, placed: bool, ledger: Ledger) -> None:
    """Whether any experiments have more in common than chance gives."""
    if model.library is None:
        detail = (
            "This model keeps no hits, so every compound gets a neighbour by topic shares, even by chance. "
            "Fit the model again to have neighbours tested."
        )
        ledger.check("Shared mechanisms", "warn", detail)
        return
    sharing, active = experiments["nearest"].count(), int((experiments["hits"] > 0).sum())
    other = "a known experiment" if placed else "another one"
    detail = (
        f"{sharing:,} of {counted(active, 'experiment')} with hits have more of them in common with {other} than "
        "chance gives. Noise gives none, and a diverse library leaves many alone."
    )
    if sharing < active:
        detail += " Those alone get no neighbour and no topic."
    if not sharing and len(model.topics) and not placed:
        detail += " The topics were fitted only because their number was given, and are no mechanisms."
    ledger.check("Shared mechanisms", "pass" if sharing else "warn" if placed else "fail", detail)


def check_replicates(replicates: pd.DataFrame, ledger: Ledger) -> None:
    """Whether replicates have the same hits."""
    if replicates.empty:
        return
    odd = replicates.loc[replicates["disagrees"], "experiment"]
    detail = (
        f"{len(replicates) - len(odd):,} of {len(replicates):,} replicates agree with their others; usually 9 in 10 do."
    )
    if len(odd):
        detail += f" The rest ({some(odd)}) were kept; if they are swapped or failed, set exclude to them."
    ledger.check("Replicate agreement", grade(len(odd) / len(replicates), warn=0.1, fail=0.5), detail)


def check_coverage(screened: np.ndarray, ledger: Ledger) -> None:
    """Whether new scores cover the model's genes, of which ``screened`` marks those that they have."""
    detail = (
        f"The input has {screened.sum():,} of the model's {counted(len(screened), 'gene')}; the same library has "
        "nearly all. Experiments are compared on those alone."
    )
    ledger.check("Genes of the model", grade(screened.mean() if len(screened) else 1, warn=0.5, fail=0.1), detail)
