"""SCUDO's jobs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, real_data
from benchmarks.scudo import numpy_peer as scudo_numpy

if TYPE_CHECKING:
    from torch import Tensor

Work = Callable[[], Answer]

GENES, SIZE = 12_000, 250
COMPARED = 500  # samples whose distances are compared with the peer's
ALL = {"input": "all_bcrabl_train.tsv.gz", "labels": "all_bcrabl_labels.tsv", "test": "all_bcrabl_test.tsv.gz"}


def _profiles(samples: int) -> np.ndarray:
    """Simulated patients, each gene centred on its mean."""
    from hcs_torch.experiments.scudo.simulate import patients

    values = patients(genes=GENES, train=samples, test=0, moved=400).train.to_numpy().T.astype(np.float64, order="C")
    values -= values.mean(0)
    return values


def _distances(profiles: np.ndarray, device: str) -> Callable[[], "Tensor"]:
    import torch

    from hcs_torch.ops.signatures.distance import distances
    from hcs_torch.ops.signatures.extract import rank_samples

    values = torch.from_numpy(profiles).to(device)
    return lambda: distances(rank_samples(values, SIZE, SIZE))[0, :COMPARED]


def prepare_distances(folder: Path, samples: int) -> None:
    np.save(folder / "values.npy", _profiles(samples))


def our_distances(setting: Setting) -> Work:
    work = _distances(np.load(setting.folder / "values.npy"), setting.device)
    return lambda: {"distances": work()}


def numpy_distances(setting: Setting) -> Work:
    values = np.load(setting.folder / "values.npy")
    return lambda: {"distances": scudo_numpy.distances(values, SIZE, setting.threads)[:COMPARED]}


def prepare_cohort(folder: Path, samples: int) -> None:
    """Patients of three groups as one CSV (0.7 GB for 10,000), and their labels."""
    from hcs_torch.experiments.scudo.simulate import patients
    from hcs_torch.io.write import write_table

    cohort = patients(genes=GENES, train=samples, test=0, moved=400, effect=1)
    write_table(cohort.train.reset_index(), folder / "cohort.csv")
    write_table(cohort.labels, folder / "labels.csv")


def cohort_command(setting: Setting, overrides: tuple[str, ...] = ()) -> Work:
    files = (f"input={setting.folder / 'cohort.csv'}", f"labels={setting.folder / 'labels.csv'}")
    return command(setting, "experiment=scudo", *files, *overrides)


def leukaemia_command(setting: Setting) -> Work:
    return command(setting, "experiment=scudo", *(f"{key}={real_data('expression') / ALL[key]}" for key in ALL))


NUMPY = Peer("numpy", numpy_distances, lambda a, b: np.abs(a["distances"] - b["distances"]).max(), 1e-12)
HEAVIEST = ("alpha=1", f"n_up={SIZE}")  # every gene, and the longest signatures

JOBS = {
    "distances": Job(partial(prepare_distances, samples=500), our_distances, (NUMPY,)),
    "distances_large": Job(partial(prepare_distances, samples=3000), our_distances, repeats=3),
    "distances_cohort": Job(partial(prepare_distances, samples=10_000), our_distances, repeats=2),
    "scudo_leukaemia": Job(lambda folder: None, leukaemia_command, repeats=3, data=f"expression/{ALL['input']}"),
    "scudo_study": Job(partial(prepare_cohort, samples=500), cohort_command, repeats=1),
    "cohort": Job(partial(prepare_cohort, samples=10_000), cohort_command, repeats=1),
    "cohort_heaviest": Job(
        partial(prepare_cohort, samples=10_000), partial(cohort_command, overrides=HEAVIEST), repeats=1
    ),
}
GPU_JOBS = {"distances_cohort": lambda device, scale: _distances(_profiles(round(10_000 * scale)), device)}
