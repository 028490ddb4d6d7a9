"""SCUDO's jobs."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.agreement import Agreement, largest_difference
from benchmarks.job import Job, Peer, Setting, Work, command, real_data, real_input
from benchmarks.scudo import numpy_peer as scudo_numpy

if TYPE_CHECKING:
    from torch import Tensor

GENES, SIZE = 12_000, 250
TINY = (30, 1200)  # samples and genes
COMPARED = 500  # samples whose distances are compared with the peer's
LEUKAEMIA = {"input": "expression/all_bcrabl_train.tsv.gz", "test": "expression/all_bcrabl_test.tsv.gz"}
LEUKAEMIA_LABELS = "expression/all_bcrabl_labels.tsv"


def _profiles(samples: int, genes: int = GENES) -> np.ndarray:
    """Simulated patients, each gene centred on its mean."""
    from hcs_torch.experiments.scudo.simulate import patients

    values = patients(genes=genes, train=samples, test=0, moved=400).train.to_numpy().T.astype(np.float64, order="C")
    values -= values.mean(0)
    return values


def _distances(profiles: np.ndarray, device: str) -> Callable[[], "Tensor"]:
    import torch

    from hcs_torch.ops.signatures.distance import distances
    from hcs_torch.ops.signatures.extract import rank_samples

    values = torch.from_numpy(profiles).to(device)
    return lambda: distances(rank_samples(values, SIZE, SIZE))[0, :COMPARED]


def prepare_distances(setting: Setting, samples: int) -> None:
    values = _profiles(*setting.size((samples, GENES), tiny=TINY))
    values += 1e-12 * np.arange(values.shape[1])  # without ties, the peer needs no stable sort
    np.save(setting.folder / "values.npy", values)


def our_distances(setting: Setting) -> Work:
    work = _distances(np.load(setting.folder / "values.npy"), setting.device)
    return lambda: {"distances": work()}


def numpy_distances(setting: Setting) -> Work:
    values = np.load(setting.folder / "values.npy")
    return lambda: {"distances": scudo_numpy.distances(values, SIZE, setting.threads)[:COMPARED]}


def prepare_cohort(setting: Setting, samples: int) -> None:
    """Patients of three groups as one CSV (0.7 GB for 10,000), and their labels."""
    from hcs_torch.experiments.scudo.simulate import patients
    from hcs_torch.io.write import write_table

    samples, genes = setting.size((samples, GENES), tiny=TINY)
    cohort = patients(genes=genes, train=samples, test=0, moved=400, effect=1)
    write_table(cohort.train.reset_index(), setting.folder / "cohort.csv")
    write_table(cohort.labels, setting.folder / "labels.csv")


def cohort_command(setting: Setting, overrides: tuple[str, ...] = ()) -> Work:
    files = (f"input={setting.folder / 'cohort.csv'}", f"labels={setting.folder / 'labels.csv'}")
    return command(setting, "experiment=scudo", *files, *overrides)


def leukaemia_command(setting: Setting) -> Work:
    tables = (f"{key}={real_input(setting, name, tiny_step=8)}" for key, name in LEUKAEMIA.items())
    return command(setting, "experiment=scudo", *tables, f"labels={real_data(LEUKAEMIA_LABELS)}")


NUMPY = Peer(
    name="numpy", side=numpy_distances, agreements=(Agreement("distances", largest_difference, 1e-12),), threaded=True
)
HEAVIEST = ("alpha=1", f"n_up={SIZE}")  # every gene, and the longest signatures
_large_cohort = partial(prepare_cohort, samples=10_000)

JOBS = {
    "distances": Job(prepare=partial(prepare_distances, samples=500), ours=our_distances, peers=(NUMPY,)),
    "distances_large": Job(prepare=partial(prepare_distances, samples=3000), ours=our_distances, repeats=3),
    "distances_cohort": Job(prepare=partial(prepare_distances, samples=10_000), ours=our_distances, repeats=2),
    "scudo_leukaemia": Job(ours=leukaemia_command, repeats=3, data=(*LEUKAEMIA.values(), LEUKAEMIA_LABELS)),
    "scudo_study": Job(prepare=partial(prepare_cohort, samples=500), ours=cohort_command, repeats=1),
    "scudo_3000": Job(prepare=partial(prepare_cohort, samples=3000), ours=cohort_command, repeats=1),
    "cohort": Job(prepare=_large_cohort, ours=cohort_command, repeats=1),
    "cohort_heaviest": Job(prepare=_large_cohort, ours=partial(cohort_command, overrides=HEAVIEST), repeats=1),
}
GPU_JOBS = {"distances_cohort": lambda device, scale: _distances(_profiles(round(10_000 * scale)), device)}
