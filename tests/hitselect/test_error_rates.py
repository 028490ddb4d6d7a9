"""The FDR and the power, pooled over many simulated screens. Each test fails if p is halved, or set to 1."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from benchmarks.hitselect.stress import SCREENS, Screen, calls, pair_calls, rates
from hcs_torch.experiments.hitselect.simulate import pooled_screen

LEVEL = 0.05  # of the p-values of neutral genes, thousands of which measure it far better than the few false hits

# Where counts or controls are few, or hits so many that one must also be sizeable, p-values are on the safe side.
# The limit there is lower, so that halving them still shows.
SAFE_SIDE = {
    "5 reads": 0.9,
    "focused, 40% depleted, no controls": 0.6,
    "25 control guides": 0.6,
    "30 control genes, drift": 0.9,
}


def faults(genes, power, inflation=1.25):
    """What is wrong with the calls: too many small p-values among neutral genes or false hits, or too few true."""
    hit, true = genes["fdr"] <= 0.05, genes["true"]
    neutral = ~true.groupby([genes["contrast"], genes.iloc[:, 2], genes.get("gene_a", genes["contrast"])]).transform(
        "any"
    )
    found = rates(genes)
    errors = {
        "p": (genes["p"][neutral] <= LEVEL).mean() > inflation * LEVEL,
        "fdr": found["fdr"].mean() > 0.05 + 2 * np.sqrt(found["se"].pow(2).sum()) / len(found),
        "power": true.any() and hit[true].mean() < power,
    }
    return [name for name, wrong in errors.items() if wrong]


def with_p(genes, p):
    return genes.assign(
        p=p,
        fdr=pd.Series(p, genes.index)
        .groupby([genes["contrast"], genes["direction"]])
        .transform(false_discovery_control),
    )


def assert_calibrated(genes, power, inflation=1.25):
    assert faults(genes, power, inflation) == []
    assert faults(with_p(genes, genes["p"] / 2), power, inflation) != []
    assert faults(with_p(genes, 1.0), power, inflation) != []


@pytest.mark.parametrize(
    ("name", "power"),
    [
        ("overdispersed", 0.6),
        ("heavy tails", 0.35),
        ("5 reads", 0.55),
        ("1 to 40 guides", 0.65),
        ("2 guides, 10% hits", 0.6),
        ("CRISPRi: half of 10 guides work", 0.55),
        ("focused, 40% depleted, no controls", 0.7),
        ("scarce genes, 15 reads against 300", 0.6),
        ("scarce genes, bottleneck of 20 cells", 0.6),
        ("strong drift, 10 guides", 0.7),
        ("25 control guides", 0.7),
        ("30 control genes, drift", 0.6),
        ("cost of cutting, 200 control guides", 0.8),
        ("undeclared sub-pool", 0.8),
        ("a replicate through 2 cells", 0.8),
        ("a swapped replicate", 0.8),
        ("accidents in one of 2 replicates", 0.75),
        ("drug halves growth, with initial", 0.75),
        ("nested design matrix", 0.75),
        ("amplicons, by positions", 0.7),
        ("amplicons, by copy number", 0.75),
    ],
)
def test_the_fdr_holds_and_hits_are_found(name, power):
    screen = SCREENS[name]
    screen = replace(screen, genes=min(screen.genes, 1000))
    inflation = SAFE_SIDE.get(name, 1.25)
    assert_calibrated(calls(screen, runs=8 if screen.genes == 1000 else 24), power, inflation)


@pytest.mark.parametrize(("variant", "power"), [("paper", 0.3), ("program", 0.3)])
def test_the_published_variants_too(variant, power):
    assert_calibrated(calls(Screen(genes=600, hits=0.05, effect=2), runs=10, variant=variant, draws=2048), power)


def test_gene_pairs_too():
    assert_calibrated(pair_calls(20), power=0.7, inflation=1)


def test_p_values_are_uniform_without_hits(quick):
    screen = pooled_screen(genes=3000, guides=(2, 12), hits=0, contrasts=4)
    genes = quick(screen.counts, design=screen.design).genes
    for _, rows in genes.groupby(genes["guides"] > 6):
        assert [(rows["p"] < level).mean() / level for level in (0.01, 0.1, 0.5)] == pytest.approx([1, 1, 1], abs=0.3)
    assert (genes["fdr"] <= 0.05).sum() <= 2
