"""The jobs of ``plates``."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.agreement import Agreement, largest_difference
from benchmarks.job import Job, Peer, Setting, Work, command, real_data

if TYPE_CHECKING:
    from torch import Tensor

KCVIAB = "arrayed/kcviab"
SEEDS = 4**7
TRANSCRIPT_LENGTH = 1500


def kcviab_command(setting: Setting) -> Work:
    return command(setting, "experiment=plates", f"input={real_data(KCVIAB)}")


def prepare_large(setting: Setting) -> None:
    """400 plates with 100 features in one CSV: 24,533 genes of 3 reagents, twice."""
    from hcs_torch.experiments.plates.simulate import plate_screen
    from hcs_torch.io.write import write_table

    genes, features = setting.size((24_533, 100), tiny=(120, 3))
    write_table(plate_screen(genes=genes, features=features, sequences=False).wells, setting.folder / "wells.csv")


def large_command(setting: Setting) -> Work:
    return command(setting, "experiment=plates", f"input={setting.folder / 'wells.csv'}")


def _gess_input(transcripts: int) -> tuple[np.ndarray, ...]:
    """A score for each distinct seed that has three G or C, so that all are alike by chance, and random transcripts."""
    rng, every = np.random.default_rng(0), np.arange(SEEDS)
    seeds = every[np.isin(every[:, None] // 4 ** np.arange(7) % 4, [1, 2]).sum(1) == 3]
    bases = rng.integers(0, 4, transcripts * TRANSCRIPT_LENGTH, np.uint8)
    return rng.standard_normal((1, len(seeds))), seeds, bases, np.full(transcripts, TRANSCRIPT_LENGTH)


def _gess(device: str, transcripts: int) -> Callable[[], "Tensor"]:
    import torch

    from hcs_torch.ops.plates.seeds import gess

    tensors = [torch.tensor(part, device=device) for part in _gess_input(transcripts)]
    return lambda: gess(*tensors).p[0]


def our_gess(setting: Setting) -> Work:
    work = _gess(setting.device, setting.size(20_000, tiny=50))
    return lambda: {"p": work()}


def scipy_gess(setting: Setting) -> Work:
    """Each transcript's sites by NumPy, and one call of SciPy's hypergeometric tail for all."""
    from scipy.stats import hypergeom

    values, seeds, bases, lengths = _gess_input(setting.size(20_000, tiny=50))

    def work() -> dict[str, np.ndarray]:
        order, drawn = seeds[values[0].argsort()], int(np.ceil(0.03 * len(seeds)))
        counts = []
        for transcript in bases.reshape(len(lengths), -1):
            present = np.zeros(SEEDS, bool)
            present[np.convolve(3 - transcript.astype(int), 4 ** np.arange(6, -1, -1), "valid")] = True
            matches = present[order]
            counts.append((max(matches[:drawn].sum(), matches[-drawn:].sum()), matches.sum()))
        matched, size = np.array(counts).T
        return {"p": np.minimum(2 * hypergeom.sf(matched - 1, len(seeds), size, drawn), 1)}

    return work


def gpu_gess(device: str, scale: float) -> Callable[[], "Tensor"]:
    """20,000 transcripts of 1,500 bases."""
    return _gess(device, max(round(20_000 * scale), 1))


def gpu_position(device: str, scale: float) -> Callable[[], "Tensor"]:
    """400 plates x 100 features, each with a gradient."""
    import torch

    from hcs_torch.ops.plates.position import position_effects

    plate, row, column = np.indices((max(round(400 * scale), 2), 16, 24)).reshape(3, -1)
    values = np.random.default_rng(0).standard_normal((100, len(row)), np.float32) + np.float32(0.1) * column
    tensors = [torch.tensor(part, device=device) for part in (values, plate, row, column, np.arange(len(row)))]
    return lambda: position_effects(*tensors)


SCIPY = Peer(name="scipy", side=scipy_gess, agreements=(Agreement("p", largest_difference, 1e-6),), threaded=False)
JOBS = {
    "plates_kcviab": Job(ours=kcviab_command, repeats=3, data=(KCVIAB,)),
    "plates_large": Job(prepare=prepare_large, ours=large_command, repeats=1),
    "gess": Job(ours=our_gess, peers=(SCIPY,), repeats=3),
}
GPU_JOBS = {"position": gpu_position, "gess": gpu_gess}
