"""The figures in docs/reference/profiles.md: ``python -m benchmarks.profiles.accuracy``. Real data needs HCS_DATA."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from benchmarks.job import real_data
from hcs_torch.experiments.profiles.api import profiles
from hcs_torch.experiments.profiles.simulate import profile_screen

BBBC021 = "profiles/bbbc021_wells.csv.gz"
CONTROL_POSITIONS = ("B02", "C02", "D02", "E11", "F11", "G11")
AS_THEY_ARE: dict[str, Any] = {"normalize": "none", "select": False, "whiten": False}
SPARSE: dict[str, Any] = {"replicates": 2, "moved_features": 5, "effect": 4}


def against_copairs() -> dict[str, float]:
    """The largest difference from the mAP that copairs 0.5.5 gave on a part of BBBC021."""
    result = profiles(real_data("profiles/copairs_input.csv.gz"), **AS_THEY_ARE)
    differences = {}
    for name, key in (("activity", "treatment"), ("mechanisms", "mechanism")):
        theirs = pd.read_csv(real_data(f"profiles/copairs_{name}.csv.gz"), index_col=key)["map"]
        differences[name] = (getattr(result, name).set_index(key)["map"] - theirs).abs().fillna(1).max()
    return differences


def mechanism_figures(wells: pd.DataFrame, **settings: Any) -> dict[str, float]:
    """On BBBC021, how often the nearest other compound has a treatment's mechanism, and the same from another batch."""
    result = profiles(wells.assign(Metadata_Batch=wells["Metadata_Plate"].str.partition("_")[0]), **settings)
    about, pairs = result.activity.set_index("treatment"), result.neighbours.query("~same_compound")

    def same(column: str) -> pd.Series:
        return pairs["treatment"].map(about[column]) == pairs["neighbour"].map(about[column])

    right = same("mechanism")
    return {
        "other compound": right.groupby(pairs["treatment"]).first().sum(),
        "other batch": right[~same("batch")].groupby(pairs["treatment"]).first().sum(),
        "mechanism mAP": result.mechanisms["map"].mean(),
        "active": about["active"].sum(),
    }


def sham_rate(wells: pd.DataFrame, positions: Sequence[str] = CONTROL_POSITIONS) -> float:
    """On BBBC021, the share with p < 0.05 when one control position passes for a treatment on each set of plates."""
    plate, compound = wells["Metadata_Plate"], wells["Metadata_Compound"]
    contents = compound.groupby(plate).transform(lambda names: " ".join(sorted(set(names))))
    shams, p = "sham " + plate.str.partition("_")[0] + contents, []
    for position in positions:
        renamed = compound.mask((wells["Metadata_Well"] == position) & (compound == "DMSO"), shams)
        activity = profiles(wells.assign(Metadata_Compound=renamed), columns={"mechanism": "none"}).activity
        p.append(activity["p"][activity["treatment"].str.startswith("sham ")].dropna())
    return float((pd.concat(p) < 0.05).mean())


def simulated(seeds: int, settings: dict[str, Any] | None = None, **design: Any) -> dict[str, float]:
    """Power and the mechanisms' mAP, pooled over simulated screens."""
    tables, mechanisms = [], []
    for seed in range(seeds):
        screen = profile_screen(**design, seed=seed)
        result = profiles(screen.wells, seed=seed, **(settings or {}))
        tables.append(result.activity.assign(planted=result.activity["treatment"].isin(screen.active)))
        mechanisms.append(result.mechanisms["map"].mean())
    table = pd.concat(tables)
    return {
        "found": table["active"][table["planted"]].mean(),
        "mechanism mAP": sum(mechanisms) / seeds,
    }


def main() -> None:
    """Print every figure."""
    rows = {"sparse": simulated(5, **SPARSE), "sparse, whiten=false": simulated(5, {"whiten": False}, **SPARSE)}
    print(pd.DataFrame(rows).T.round(3).to_string())
    if real_data(BBBC021).exists():
        wells = pd.read_csv(real_data(BBBC021)).copy()
        rows = {"default": mechanism_figures(wells), "whiten=false": mechanism_figures(wells, whiten=False)}
        print(pd.DataFrame(rows).T.round(3).to_string())
        print(f"shams with p < 0.05: {sham_rate(wells):.1%}; against copairs: {against_copairs()}")


if __name__ == "__main__":
    main()
