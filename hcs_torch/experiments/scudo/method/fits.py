"""Many models at once, each fitted on some of the training samples and scoring the rest."""

from itertools import groupby

import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.experiments.scudo.method.model import Setting, score_groups, training_centre
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.signatures.beliefs import mean_similarity
from hcs_torch.ops.signatures.distance import distances
from hcs_torch.ops.signatures.extract import Centre, gene_means, membership, rank_samples
from hcs_torch.ops.signatures.group_tests import group_p_values
from hcs_torch.ops.sort import sort


def _listed(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The places of each row's true entries, in order and padded with places of false ones, and which are real."""
    real, places = chosen.to(torch.uint8).sort(descending=True, stable=True)
    width = max(int(chosen.sum(1).max()), 1)
    return places[:, :width], real[:, :width].bool()


class Fits:
    """Models fitted on the ``chosen`` (fits, samples), each of which scores all its other samples."""

    def __init__(self, values: Tensor, group: Tensor, chosen: Tensor, log: bool, options: ScudoOptions) -> None:
        self.values, self.options = values, options
        (self.fitted, self.real), (self.held, self.really_held) = _listed(chosen), _listed(~chosen)
        self.belongs = membership(group[self.fitted].where(self.real, -1), int(group.max()) + 1)
        p = group_p_values(values, group, self.fitted.where(self.real, len(group)), options.parametric)
        self.p, self.adjusted = p.nan_to_num(2), adjust(p, options.adjust)
        self.centre = self.held_centre = training_centre(values, group, chosen, log, options)
        if options.centre == "own":
            self.held_centre = Centre(gene_means(values, ~chosen), log)

    def scores(self, settings: list[Setting], advance: progress.Advance) -> Tensor:
        """The scores (settings, fits, samples, groups); 0 for a fit's own samples."""
        fits, _, groups = self.belongs.shape
        scores = self.values.new_zeros((len(settings), fits, len(self.values), groups))
        rising = sort(self.p)
        fewest = {alpha: int((self.adjusted <= alpha).sum(1).min()) for alpha in {one.alpha for one in settings}}

        def pool(at: int) -> tuple[float, int]:
            # A fit has fewer samples than the whole set, so fewer genes may pass. It then takes the next best.
            alpha, n_up, n_down = settings[at]
            return alpha, n_up + n_down if n_up + n_down > fewest[alpha] else 1

        for (alpha, least), same in groupby(sorted(range(len(settings)), key=pool), pool):
            places = list(same)
            genes, selected = _listed((self.adjusted <= alpha) | (self.p <= rising[:, least - 1, None]))
            sizes = (max(settings[at].n_up for at in places), max(settings[at].n_down for at in places))
            held, fitted = (
                rank_samples(self.values, *sizes, samples=rows, genes=genes, lengths=selected.sum(1), centre=centre)
                for rows, centre in ((self.held, self.held_centre), (self.fitted, self.centre))
            )
            for at in places:
                trained = fitted.resized(*settings[at][1:])
                across = distances(held.resized(*settings[at][1:]), trained)
                if self.options.rule == "similarity":
                    found = mean_similarity(across, self.belongs)
                else:
                    found = self._by_rscudo(across, distances(trained))
                scores[at].scatter_(1, self.held[..., None].expand_as(found), found * self.really_held[..., None])
                advance(1)
        return scores

    def _by_rscudo(self, across: Tensor, within: Tensor) -> Tensor:
        found = across.new_zeros((*across.shape[:2], self.belongs.shape[2]))
        for fit, (held, size) in enumerate(torch.stack([self.really_held.sum(1), self.real.sum(1)], 1).tolist()):
            if size:
                parts = (across[fit, :held, :size], within[fit, :size, :size], self.belongs[fit, :size])
                found[fit, :held] = score_groups(*parts, None, self.options)
        return found
