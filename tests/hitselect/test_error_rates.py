"""The FDR and the power, pooled over many simulated screens. Each test fails if p is halved, or set to 1.

The screens of a test are the contrasts of one run, which is several times quicker than the calibration's run for each.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from benchmarks.hitselect import flaws
from benchmarks.hitselect.calibration import FOCUSED, copy_number, named_controls, plain_keys, positions
from benchmarks.hitselect.simulate import Screen, simulate
from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import pooled_screen

LEVEL = 0.05  # of the p-values of neutral genes, thousands of which measure it far better than the few false hits
USUAL = Screen(hits=0.03)
SCARCE = replace(USUAL, guides=(10,), scarce=0.1)


def calls(screen, runs, flaw=None, keys=plain_keys, **settings):
    """The genes of ``runs`` screens, and whether they truly move in their row's direction."""
    tables, truths = zip(*(simulate(screen, seed) for seed in range(runs)), strict=True)
    for seed, table in enumerate(tables if flaw else ()):
        flaw(table, np.random.default_rng([seed, 1]))
    samples = [table.iloc[:, 2:].add_prefix(f"{seed}:") for seed, table in enumerate(tables)]
    counts = pd.concat([tables[0].iloc[:, :2], *samples], axis=1)
    if screen.cutting:
        counts["gene"] = counts["gene"].astype(str).replace(str(screen.genes), "non-targeting")
    sides = [side for side in ("control", "treated", "initial") if f"{side}0" in tables[0]]
    design = pd.DataFrame({"contrast": range(runs), **{one: [f"{at}:{one}*" for at in range(runs)] for one in sides}})
    settings = keys(screen, tables[0]) | {"design": design, "baselines": False, "share": False} | settings
    genes = hitselect(counts, **settings).genes
    truth = np.array(truths)[genes["contrast"].astype(int), genes["gene"].astype(int)]
    return genes.assign(true=np.where(genes["direction"] == "enriched", truth > 0, truth < 0))


def faults(genes, power, inflation):
    """What is wrong with the calls: too many small p-values among neutral genes or false hits, or too few true."""
    hit, true = genes["fdr"] <= 0.05, genes["true"]
    neutral = ~true.groupby([genes["contrast"], genes["gene"]]).transform("any")
    runs = pd.DataFrame({"hits": hit, "false": hit & ~true}).groupby([genes["direction"], genes["contrast"]]).sum()
    false = (runs["false"] / runs["hits"].clip(lower=1)).groupby("direction")
    errors = {
        "p": (genes["p"][neutral] <= LEVEL).mean() > inflation * LEVEL,
        "fdr": false.mean().mean() > 0.05 + np.sqrt(false.sem().pow(2).sum()),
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


# Each with its least power. Where counts or controls are few, or hits so many that one must also be sizeable, p-values
# are on the safe side. The inflation that is allowed there is lower, so that halving them still shows.
CASES = {
    "overdispersed": (replace(USUAL, noise=0.8, effect=3), 0.6, {}),
    "heavy tails": (replace(USUAL, freedom=2), 0.35, {}),
    "5 reads": (replace(USUAL, reads=(5, 5), effect=2.5), 0.55, {"inflation": 0.9}),
    "1 to 40 guides": (replace(USUAL, guides=(1, 1, 2, 2, 3, 4, 4, 6, 10, 40)), 0.65, {}),
    "2 guides, 10% hits": (Screen(guides=(2,), hits=0.1), 0.6, {}),
    "half of 10 guides work": (Screen(guides=(10,), hits=0.1, working=0.5), 0.55, {}),
    "focused, 40% depleted": (replace(FOCUSED, hits=0.4, enriched=0), 0.7, {"inflation": 0.6}),
    "scarce genes, 15 reads against 300": (replace(SCARCE, reads=(300, 15), replicates=1), 0.6, {}),
    "scarce genes, bottleneck of 20 cells": (replace(SCARCE, cells=20), 0.6, {}),
    "strong drift, 10 guides": (replace(USUAL, guides=(10,), drift=0.25, effect=2.5), 0.7, {}),
    "25 control guides": (replace(FOCUSED, control_guides=25), 0.7, {"keys": named_controls, "inflation": 0.3}),
    "30 control genes": (
        replace(FOCUSED, control_genes=30, drift=0.15),
        0.6,
        {"keys": named_controls, "inflation": 0.9},
    ),
    "cost of cutting": (replace(USUAL, cutting=0.4, control_guides=200), 0.8, {"control_genes": "non-targeting"}),
    "undeclared sub-pool": (USUAL, 0.8, {"flaw": flaws.subpool(0.67, 1, 0.5)}),
    "a failed replicate": (replace(USUAL, replicates=3), 0.8, {"flaw": flaws.failed_replicate}),
    "swapped labels": (replace(USUAL, replicates=3), 0.8, {"flaw": flaws.swapped_labels}),
    "accidents in one of 2 replicates": (USUAL, 0.75, {"flaw": flaws.accidents}),
    "drug halves growth": (replace(USUAL, growth=0.5), 0.75, {}),
    "amplicons, by positions": (replace(USUAL, amplified=0.05), 0.7, {"keys": positions}),
    "amplicons, by copy number": (replace(USUAL, amplified=0.05), 0.75, {"keys": copy_number}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_fdr_holds_and_hits_are_found(name):
    screen, power, settings = CASES[name]
    settings = {"inflation": 1.25, "runs": 8 if screen.genes == 1000 else 24} | settings
    inflation = settings.pop("inflation")
    assert_calibrated(calls(screen, **settings), power, inflation)


@pytest.mark.parametrize(("variant", "power"), [("paper", 0.3), ("program", 0.3)])
def test_the_published_variants_too(variant, power):
    assert_calibrated(calls(Screen(genes=600, hits=0.05, effect=2), runs=10, variant=variant, draws=2048), power)


def test_p_values_are_uniform_without_hits(quick):
    screen = pooled_screen(genes=3000, guides=(2, 12), hits=0, contrasts=4)
    genes = quick(screen.counts, design=screen.design).genes
    for _, rows in genes.groupby(genes["guides"] > 6):
        assert [(rows["p"] < level).mean() / level for level in (0.01, 0.1, 0.5)] == pytest.approx([1, 1, 1], abs=0.3)
    assert (genes["fdr"] <= 0.05).sum() <= 2
