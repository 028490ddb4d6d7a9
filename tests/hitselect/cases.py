"""Small screens whose flaw and truth are plain to see."""

import numpy as np
import pandas as pd


class Case:
    """A library of genes G0, G1 and so on, to which samples of 400 reads a guide are added."""

    def __init__(self, genes=600, guides=4, seed=0):
        self.rng, self.gene = np.random.default_rng(seed), np.arange(genes).repeat(guides)
        self.abundance = self.rng.lognormal(0, 0.5, len(self.gene))
        ids = [f"g{gene}_{at % guides}" for at, gene in enumerate(self.gene)]
        self.counts = pd.DataFrame({"guide": ids, "gene": [f"G{gene}" for gene in self.gene]})

    def change(self, genes, effect):
        """Each guide's log change, if ``genes`` move by ``effect``."""
        return effect * np.isin(self.gene, genes)

    def add(self, names, change=0.0, noise=0.2):
        for name in names.split():
            cells = self.abundance * np.exp(change + self.rng.normal(0, noise, len(self.gene)))
            self.counts[name] = self.rng.poisson(400 * cells / cells.mean())
        return self


def hits(result, direction="depleted", contrast=None):
    """The numbers of the genes that are called."""
    genes = result.genes.query("direction == @direction and fdr <= 0.05")
    genes = genes if contrast is None else genes[genes["contrast"] == contrast]
    return {int(name[1:]) for name in genes["gene"] if name[1:].isdigit()}


def assert_found(found, genes):
    """All but a tenth of ``genes``, and at most a few others."""
    assert len(found & set(genes)) >= 0.9 * len(genes)
    assert len(found - set(genes)) <= 2 + 0.1 * len(genes)


def check(result, name):
    return result.checks.set_index("name").loc[name]
