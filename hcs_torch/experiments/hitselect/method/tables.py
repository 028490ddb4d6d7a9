"""The scores as tables. The long ones can be had for a few contrasts at a time."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.hitselect.method.baselines import METHODS
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.experiments.hitselect.method.quality import free_name
from hcs_torch.experiments.hitselect.method.scores import Scores
from hcs_torch.experiments.hitselect.options import DIRECTIONS
from hcs_torch.ops.pooled.hitselect import ranks_by
from hcs_torch.ops.pooled.interactions import Interactions

LN2 = math.log(2)
EVERY = slice(None)


@dataclass
class Tables:
    """``scores`` and ``ranks`` (contrasts, directions, methods, genes) are on the CPU."""

    scores: Scores
    ranks: Tensor
    contrasts: Sequence[Contrast]
    library: Library

    def genes(self, rows: slice = EVERY, chosen: np.ndarray | bool = True) -> pd.DataFrame:
        """A row a contrast, direction and tested gene that is ``chosen`` (contrasts, directions, genes), by rank."""
        scores, ranks = self._of(rows), self.ranks[rows]
        columns = {"rank": scores.rank, **_gene_columns(scores), "fdr": scores.fdr}
        columns |= {"list_overlap": scores.overlap} if scores.overlap.numel() else {}
        columns |= {f"{method}_rank": ranks[:, :, at] for at, method in enumerate(METHODS[: ranks.shape[2]]) if at}
        columns["log2_fold_change"] = scores.effect / LN2
        if not scores.overlap.numel():  # the published variants' own rank is this one
            by_score = ranks_by([-scores.score.flatten(0, 1)], scores.fdr.isfinite().flatten(0, 1))
            columns["pareto_rank"] = by_score.view_as(scores.rank).int()
        if scores.correction.numel():
            columns["copy_number_shift"] = scores.correction[:, None].expand_as(scores.effect)
        return self._by_rank(columns, scores.fdr.isfinite() & torch.as_tensor(chosen), rows)

    def controls(self) -> pd.DataFrame:
        """As :meth:`genes`, for the named controls."""
        number = torch.from_numpy(np.flatnonzero(self.library.control))
        columns = {name: part[..., number] for name, part in _gene_columns(self.scores).items()}
        index = pd.MultiIndex.from_product(
            [self._names(EVERY), DIRECTIONS, self.library.genes[number.numpy()]],
            names=["contrast", "direction", "gene"],
        )
        table = pd.DataFrame({name: part.flatten().numpy() for name, part in columns.items()}, index)
        return table[table["guides"] > 0].reset_index().assign(log2_fold_change=lambda rows: rows["effect"] / LN2)

    def guides(self, rows: slice = EVERY, chosen: np.ndarray | bool = True) -> pd.DataFrame:
        """A row a contrast and guide that took part, and is ``chosen`` (contrasts, guides)."""
        scores = self._of(rows)
        used = scores.guide_effect.isfinite().numpy() & chosen
        contrast, guide = used.nonzero()
        effect = scores.guide_effect.numpy()[used]
        columns = {
            "contrast": self._names(rows).take(contrast),
            "guide": self.library.guides.take(guide),
            "gene": self.library.genes.take(self.library.gene[guide]),
            "control": scores.control.numpy()[used],
            "treated": scores.treated.numpy()[used],
            "effect": effect,
            "se": scores.guide_se.numpy()[used],
            "active": pd.Index(["no", *DIRECTIONS]).take(scores.active.numpy()[used]),
            "log2_fold_change": effect / np.float32(LN2),
        }
        return pd.DataFrame(columns, copy=False)

    def replicates(self, guides: slice = EVERY) -> pd.DataFrame:
        """A row a guide and a column a treated sample: the guide's effect, had that been the only replicate."""
        if not self.scores.by_replicate.numel():
            return pd.DataFrame()
        samples = [(row, at, name) for row, one in enumerate(self.contrasts) for at, name in enumerate(one.treated)]
        uses = Counter(name for _, _, name in samples)
        names = [name if uses[name] == 1 else f"{name} in {self.contrasts[row].name}" for row, _, name in samples]
        row, at, _ = map(list, zip(*samples, strict=True))
        values = self.scores.by_replicate[..., guides].numpy()[row, at]
        ids = {"guide": self.library.guides[guides], "gene": self.library.genes.take(self.library.gene[guides])}
        return _beside(pd.DataFrame(ids), values, names)

    def effects(self, matrix: Tensor) -> pd.DataFrame:
        """``matrix`` (contrasts, genes) with a row a tested gene, and 0 for NaN."""
        kept = matrix.isfinite().any(0).numpy() & ~self.library.apart
        values = matrix.nan_to_num().numpy()[:, kept]
        return _beside(pd.DataFrame({"gene": self.library.genes[kept]}), values, self._names(EVERY).tolist())

    def pairs(self, found: Interactions, names: pd.DataFrame) -> pd.DataFrame:
        """A row a contrast and pair of genes, the surest first."""
        count = len(self.contrasts)
        columns = {key: getattr(found, key).flatten().numpy() for key in ("interaction", "p", "fdr", "se", "effect")}
        table = pd.concat([names] * count, ignore_index=True).assign(
            **columns, expected=found.expected.flatten().numpy()
        )
        table["log2_interaction"] = table["interaction"] / LN2
        row = np.repeat(np.arange(count), len(names))
        table.insert(0, "contrast", self._names(EVERY).take(row))
        order = np.lexsort((-np.abs(columns["interaction"]), columns["p"], row))
        return table.iloc[order].dropna(subset="p").reset_index(drop=True)

    def _of(self, rows: slice) -> Scores:
        return Scores(*(part[rows] for part in self.scores))

    def _names(self, rows: slice) -> pd.Index:
        return pd.Index([contrast.name for contrast in self.contrasts[rows]])

    def _by_rank(self, columns: dict[str, Tensor], listed: Tensor, rows: slice) -> pd.DataFrame:
        rank = self.scores.rank[rows].long()
        places = torch.arange(rank.numel()).view_as(rank)
        by_rank = torch.empty_like(places).scatter_(2, rank - 1, places).flatten()
        at = by_rank[listed.flatten()[by_rank]].numpy()
        row, gene = np.divmod(at, rank.shape[2])
        about = {
            "contrast": self._names(rows).take(row // 2),
            "direction": pd.Index(DIRECTIONS).take(row % 2),
            "gene": self.library.genes.take(gene),
        }
        return pd.DataFrame(about | {key: part.numpy().ravel()[at] for key, part in columns.items()}, copy=False)


def _gene_columns(scores: Scores) -> dict[str, Tensor]:
    return {
        "score": scores.score,
        "effect": scores.effect,
        "se": scores.se,
        "active": scores.active_guides,
        "guides": scores.guides,
        "p": scores.p,
    }


def _beside(ids: pd.DataFrame, values: np.ndarray, names: list[str]) -> pd.DataFrame:
    """``values`` (columns, rows) to the right of ``ids``, under ``names`` that are made to differ from theirs."""
    header = [free_name(name, [*ids, *names]) if name in ids else name for name in names]
    return pd.concat([ids, pd.DataFrame(values.T, columns=header, copy=False)], axis=1)
