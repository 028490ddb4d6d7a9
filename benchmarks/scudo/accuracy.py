"""How accurate, how well calibrated and how wary SCUDO is on public studies: ``python -m benchmarks.scudo.accuracy``.

The studies are read from the folder ``expression`` of ``HCS_DATA``.
"""

import argparse
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.job import real_data
from hcs_torch import scudo
from hcs_torch.experiments.scudo.method.folds import stratified

STUDIES = ("khan", "alon", "su", "all_bcrabl", "singh")
FOLDS = 4
CONFIDENCE_RANGES = (0, 0.7, 0.9, 0.97, 1)
FLAWED = 5  # samples of each flaw, in each fold


def matrix(name: str) -> pd.DataFrame:
    """Genes x samples."""
    return pd.read_csv(real_data(f"expression/{name}.tsv.gz"), sep="\t", index_col=0)


@cache
def study(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A study's matrix, and its labels by sample."""
    parts = [f"{name}_train", f"{name}_test"] if name == "all_bcrabl" else [name]
    values = pd.concat(map(matrix, parts), axis=1)
    labels = pd.read_csv(real_data(f"expression/{name}_labels.tsv"), sep="\t", dtype=str).set_index("sample")
    return values, labels.loc[values.columns]


def diagnose(train: pd.DataFrame, groups: pd.Series, new: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The predictions for each kind of ``new`` samples, with the best group of those that were rejected too."""
    test = pd.concat([part.add_prefix(f"{kind}/") for kind, part in new.items()], axis=1)
    table = scudo(train, groups[train.columns], test, progress=False).predictions
    table[["kind", "sample"]] = table["sample"].str.split("/", n=1, expand=True)
    best = table.filter(like="score_").idxmax(axis=1).str.removeprefix("score_")
    return table.assign(right=best == table["sample"].map(groups), unlike=table["status"] == "unlike")


def within_studies(draws: range) -> Iterator[pd.DataFrame]:
    """Each fold of each study, with noise and with shifted identifiers beside it."""
    for name in STUDIES:
        values, labels = study(name)
        codes = pd.factorize(labels["group"])[0]
        for rng in map(np.random.default_rng, draws):
            fold = stratified(codes, np.arange(len(codes)), FOLDS, rng)
            for left_out in range(FOLDS):
                sound = values.loc[:, fold == left_out]
                few = sound.iloc[:, rng.permutation(sound.shape[1])[:FLAWED]]
                noise = pd.DataFrame(rng.normal(size=few.shape), few.index, few.columns)
                new = {"sound": sound, "noise": noise, "shifted": few.set_axis(np.roll(few.index, 1)).loc[few.index]}
                yield diagnose(values.loc[:, fold != left_out], labels["group"], new).assign(study=name)


def withheld_classes() -> Iterator[pd.DataFrame]:
    """Each class of the studies that have four, shown to a model of the other three."""
    for name in ("khan", "su"):
        values, labels = study(name)
        for group in labels["group"].unique():
            out = labels["group"] == group
            yield diagnose(values.loc[:, ~out], labels["group"], {"withheld": values.loc[:, out]}).assign(study=name)


def across_batches() -> Iterator[pd.DataFrame]:
    """Each batch of the bladder study left out, and a model of one leukaemia study on the ALL samples of another."""
    values, labels = study("bladder")
    for batch in labels["batch"].unique():
        out = labels["batch"] == batch
        yield diagnose(values.loc[:, ~out], labels["group"], {"batch": values.loc[:, out]}).assign(study="bladder")
    files = (real_data(f"expression/{name}") for name in ("Leukemia_hgu95av2.gct.gz", "Leukemia.cls"))
    table = scudo(*files, matrix("all_bcrabl_test"), progress=False).predictions
    right, unlike = table["score_ALL"] > table["score_AML"], table["status"] == "unlike"
    yield table.assign(kind="batch", study="leukaemia", right=right, unlike=unlike)


def report(calls: pd.DataFrame) -> None:
    """Print the shares that are right, rejected and sure, and the calibration error."""
    calls = calls.assign(sure=calls["status"] == "sure", called_right=calls["right"] & ~calls["unlike"])
    shares = calls.groupby(["kind", "study"])[["right", "called_right", "unlike", "sure"]].mean()
    print(shares.round(3), "\n\nMeans of the studies:\n", shares.groupby("kind").mean().round(3))
    sound = calls[(calls["kind"] == "sound") & ~calls["unlike"]]
    gaps = (sound["confidence"] - sound["right"]).groupby(pd.cut(sound["confidence"], CONFIDENCE_RANGES), observed=True)
    print(f"Calibration error {gaps.sum().abs().sum() / len(sound):.3f}")
    print(f"Right among the sure {sound['right'][sound['sure']].mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2, help="of the folds")
    report(pd.concat([*within_studies(range(parser.parse_args().draws)), *withheld_classes(), *across_batches()]))
