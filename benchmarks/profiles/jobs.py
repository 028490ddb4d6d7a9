"""The jobs of well profiling. Run as a script, this file is the peers' own command."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.agreement import Agreement, largest_difference
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package

AS_THEY_ARE = ("normalize=none", "select=false", "whiten=false")
NULL_DRAWS = 10_000


def _wells(compounds: int, features: int) -> Any:
    """Two doses of each compound in four wells, on 384-well plates of which a twelfth are controls."""
    from hcs_torch.experiments.profiles.simulate import profile_screen

    design = {"plate_wells": 384, "control_wells": 32, "mechanisms": 100, "moved_features": features // 10}
    return profile_screen(compounds=compounds, features=features, **design).wells


def prepare_normalised(setting: Setting) -> None:
    wells = _wells(*setting.size((1408, 500), tiny=(20, 30)))
    about, values = wells.iloc[:, :4], wells.iloc[:, 5:]
    controls = values[about["Metadata_Compound"] == "DMSO"].groupby(about["Metadata_Plate"])
    centred = values - controls.mean().loc[about["Metadata_Plate"]].to_numpy()
    about.join(centred / centred.std()).to_parquet(setting.folder / "wells.parquet")


def prepare_raw(setting: Setting, compounds: int) -> None:
    _wells(*setting.size((compounds, 500), tiny=(20, 30))).to_parquet(setting.folder / "wells.parquet")


def _scores(path: Path) -> np.ndarray:
    import pandas as pd

    return pd.read_csv(path).sort_values("treatment")["map"].to_numpy()


def our_command(setting: Setting, *overrides: str) -> Work:
    run = command(setting, "experiment=profiles", f"input={setting.folder / 'wells.parquet'}", *overrides)
    return lambda: run() | {"map": partial(_scores, setting.folder / "out" / "activity.csv")}


def peer_command(setting: Setting) -> Work:
    def work() -> Answer:
        subprocess.run([sys.executable, "-m", __name__, str(setting.folder)], check=True)
        return {"map": partial(_scores, setting.folder / "copairs.csv")}

    return work


def run_copairs(folder: Path) -> None:
    """Activity as copairs' own examples compute it."""
    import pandas as pd
    from copairs import map as mean_precision
    from copairs.matching import assign_reference_index

    wells = pd.read_parquet(folder / "wells.parquet")
    about, values = wells.iloc[:, :4], wells.iloc[:, 4:].to_numpy()
    about = about.assign(treatment=about["Metadata_Compound"] + " " + about["Metadata_Concentration"])
    about = assign_reference_index(about, "Metadata_Compound == 'DMSO'", reference_col="reference", default_value=-1)
    keys = ["treatment", "reference"]
    precision = mean_precision.average_precision(about, values, keys, [], [], ["reference"], progress_bar=False)
    scores = mean_precision.mean_average_precision(
        precision[precision["reference"] < 0],
        ["treatment"],
        null_size=NULL_DRAWS,
        threshold=0.05,
        seed=0,
        progress_bar=False,
        cache_dir=folder / "null",
    )
    scores.rename(columns={"mean_average_precision": "map"}).to_csv(folder / "copairs.csv")


def gpu_map(device: str, scale: float) -> Callable[[], Any]:
    import torch

    from hcs_torch.functional import mean_average_precision

    wells, rng = 12 * max(round(8000 * scale), 8), np.random.default_rng(0)
    treatment = (np.arange(wells) - wells // 12).clip(-1) // 4
    noise, effects = rng.standard_normal((2, wells, 1024), np.float32)
    values = np.sign(noise + effects[treatment] / 4)  # whose cosines are exact, so that no rank differs between devices
    return partial(mean_average_precision, torch.tensor(values, device=device), torch.tensor(treatment, device=device))


COPAIRS = Peer(
    name="copairs",
    side=peer_command,
    agreements=(Agreement("map", largest_difference, 1e-4),),
    threaded=False,
    missing=python_package("copairs"),
    repeats=1,
)
JOBS = {
    "profiles_activity": Job(
        prepare=prepare_normalised,
        ours=lambda setting: our_command(setting, *AS_THEY_ARE, "report=false"),
        peers=(COPAIRS,),
        repeats=3,
    ),
    "profiles_default": Job(prepare=partial(prepare_raw, compounds=1408), ours=our_command, repeats=1),
    "profiles_large": Job(prepare=partial(prepare_raw, compounds=11_484), ours=our_command, repeats=1),
}
GPU_JOBS = {"mean_average_precision": gpu_map}

if __name__ == "__main__":
    run_copairs(Path(sys.argv[1]))
