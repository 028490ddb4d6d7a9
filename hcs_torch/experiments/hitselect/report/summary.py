"""HiTSelect's answer in a few sentences, for the terminal and the top of the report."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.options import DIRECTIONS, HitselectOptions
from hcs_torch.experiments.hitselect.simulate import PooledScreen

MOST_CONTRASTS = 6
METHOD_NAMES = {"hitselect": "HiTSelect", "riger": "RIGER", "rsa": "RSA"}


def hit_lists(result: HitselectResult, fdr: float) -> dict[str, dict[str, list[str]]]:
    """The hits of each contrast and direction, by rank."""
    lists: dict[str, dict[str, list[str]]] = {one.name: {way: [] for way in DIRECTIONS} for one in result.contrasts}
    hits = result.genes.loc[result.genes["fdr"] <= fdr, ["contrast", "direction", "gene"]]
    for (contrast, direction), genes in hits.groupby(["contrast", "direction"], sort=False)["gene"]:
        lists[contrast][direction] = genes.tolist()
    return lists


def summarise(result: HitselectResult, options: HitselectOptions, truth: PooledScreen | None) -> list[str]:
    """What was analysed, each contrast's hits, and how well known genes are found."""
    lists = hit_lists(result, options.fdr)
    lines = [
        f"Ranked {counted(len(result.effects), 'gene')} from {counted(len(result.library.guides), 'guide')} "
        f"in {counted(len(lists), 'contrast')}. Hits at an FDR of {100 * options.fdr:g}%:"
    ]
    for name, own in list(lists.items())[:MOST_CONTRASTS]:
        counts = (f"{len(genes):,} {way} ({some(genes)})" if genes else f"0 {way}" for way, genes in own.items())
        lines.append(f"{name}: {'; '.join(counts)}.")
    if len(lists) > MOST_CONTRASTS:
        lines.append(f"{counted(len(lists) - MOST_CONTRASTS, 'more contrast')} in the tables.")
    lines += _validated(result.validation)
    return lines if truth is None else [*lines, _found(next(iter(lists.values())), truth)]


def headline(result: HitselectResult, options: HitselectOptions) -> dict[str, float]:
    """The hits of each direction over all contrasts and, with known genes, the best average precision."""
    hits = result.genes.loc[result.genes["fdr"] <= options.fdr, "direction"]
    found: dict[str, float] = {"genes": len(result.effects), **{way: int(hits.eq(way).sum()) for way in DIRECTIONS}}
    if "aupr" in result.validation:
        found["aupr"] = float(result.validation.query("method == 'hitselect'")["aupr"].max())
    return found


def _validated(validation: pd.DataFrame) -> list[str]:
    if "aupr" not in validation or validation["aupr"].isna().all():
        return []
    contrast, direction = validation.loc[validation["aupr"].idxmax(), ["contrast", "direction"]]
    rows = validation[(validation["contrast"] == contrast) & (validation["direction"] == direction)]
    areas = ", ".join(f"{METHOD_NAMES[row.method]} {row.aupr:.4f}" for row in rows.itertuples())
    return [f"Average precision for the true genes ({direction} in {contrast}): {areas}."]


def _found(own: dict[str, list[str]], truth: PooledScreen) -> str:
    found = {way: len(set(own[way]) & set(truth.hits(way))) for way in DIRECTIONS}
    planted = " and ".join(f"{found[way]} of {len(truth.hits(way))} {way}" for way in DIRECTIONS)
    false = counted(sum(map(len, own.values())) - sum(found.values()), "false hit")
    return f"Planted truth found: {planted} genes, with {false}."
