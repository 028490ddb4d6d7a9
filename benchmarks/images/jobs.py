"""The jobs of ``images``."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, python_package

Work = Callable[[], Answer]

FAMILIES = ("intensity", "shape", "haralick", "zernike")
FIELDS, SIDE, DIAMETER = 8, 768, 24
TOP = 255 * 32 / 31  # our 32 levels up to here are cp_measure's
# What both programs define alike: our name, and cp_measure's. They put Zernike's disc in different places.
SHARED = {
    "intensity": {"mean": "Intensity_MeanIntensity", "sd": "Intensity_StdIntensity"},
    "shape": {"perimeter": "Perimeter", "convex_area": "ConvexArea", "feret_max": "MaxFeretDiameter"},
    "haralick": {"entropy": "Entropy_3_00_32"},
    "zernike": {},
}


def _fields(count: int, side: int) -> dict[str, np.ndarray]:
    """Fields in 8 bits, and their masks. One of the full size has about 135 nuclei."""
    from hcs_torch.experiments.images.simulate import draw_field

    rng = np.random.default_rng(0)
    planes, labels, _ = zip(*(draw_field(rng, side, DIAMETER) for _ in range(count)), strict=True)
    levels = (np.stack(planes)[:, 0] // 6).clip(9, 254)  # cp_measure leaves out pairs with level 0
    return {"levels": levels, "labels": np.stack(labels)}


def prepare_features(folder: Path) -> None:
    np.savez(folder / "fields.npz", **_fields(FIELDS, SIDE))


def our_features(setting: Setting, families: tuple[str, ...]) -> Work:
    return _measuring(np.load(setting.folder / "fields.npz"), setting.device, families)


def gpu_features(device: str, scale: float) -> Callable[[], Any]:
    """All four families, on a GPU's batch of 16 fields."""
    import torch

    work = _measuring(_fields(16, round(SIDE * scale**0.5)), device, FAMILIES)
    return lambda: torch.stack(list(work().values()))


def _measuring(fields: Mapping[str, np.ndarray], name: str, families: tuple[str, ...]) -> Work:
    import torch

    from hcs_torch.ops.blocks import side_by_side, workers
    from hcs_torch.ops.morphology import haralick
    from hcs_torch.ops.morphology.intensity import intensity
    from hcs_torch.ops.morphology.objects import Features, Objects
    from hcs_torch.ops.morphology.shape import shape
    from hcs_torch.ops.morphology.zernike import zernike

    device = torch.device(name)
    images = torch.tensor(fields["levels"].astype(np.float32), device=device).chunk(workers(device))
    labels = torch.tensor(fields["labels"], device=device).chunk(workers(device))
    offsets = [(3 * down, 3 * right) for down, right in haralick.DIRECTIONS]  # one distance, as cp_measure has

    def measure(block: int) -> Features:
        objects, pixels = Objects.by_field(labels[block], labels[block].amax((1, 2)).tolist()), images[block]
        ways: dict[str, Callable[[], Features]] = {
            "intensity": lambda: intensity(objects, pixels),
            "shape": lambda: shape(objects),
            "haralick": lambda: dict(
                zip(haralick.STATISTICS, haralick.by_offset(objects, pixels, 0, TOP, offsets)[:, 0], strict=True)
            ),
            "zernike": lambda: zernike(objects),
        }
        return {name: values for family in families for name, values in ways[family]().items()}

    def work() -> Answer:
        found = side_by_side(measure, range(len(images)), device)
        return {name: torch.cat([part[name] for part in found]) for family in families for name in SHARED[family]}

    return work


def cp_features(setting: Setting, families: tuple[str, ...], accelerator: str | None) -> Work:
    """All fields in one call, which lets cp_measure use its own threads."""
    import cp_measure
    from cp_measure.bulk import get_core_measurements

    cp_measure.set_accelerator(accelerator)
    own, saved = get_core_measurements(sanitize=False), np.load(setting.folder / "fields.npz")
    labels, images = list(saved["labels"]), list(saved["levels"] / 255)
    calls = {
        "intensity": [own["intensity"]],
        "shape": [own["sizeshape"], own["feret"]],
        "haralick": [partial(own["texture"], gray_levels=32)],
        "zernike": [own["zernike"]],
    }

    def work() -> Answer:
        found = [call(labels, images) for family in families for call in calls[family]]
        return {
            ours: np.concatenate([field[name] for part in found for field in part if name in field])
            * (255 if family == "intensity" else 1)
            for family in families
            for ours, name in SHARED[family].items()
        }

    return work


def _distance(ours: Answer, theirs: Answer) -> float:
    """The largest relative difference."""
    return max((np.abs(ours[name] / theirs[name] - 1).max() for name in ours if name != "times"), default=0.0)


def features_job(families: tuple[str, ...]) -> Job:
    """The ``families`` on the same masks, beside both of cp_measure's back ends."""
    peers = tuple(
        Peer(
            name,
            partial(cp_features, families=families, accelerator=kind),
            _distance,
            1e-4,
            python_package(needs),
            repeats=3,
        )
        for name, kind, needs in (("cp_measure", None, "cp_measure"), ("cp_measure_numba", "numba", "numba"))
    )
    return Job(prepare_features, partial(our_features, families=families), peers)


def prepare_plate(folder: Path, wells: int) -> None:
    """Two fields a well, of 1 megapixel, 2 channels and about 260 cells."""
    from hcs_torch.experiments.images.simulate import imaged_plate

    imaged_plate(folder / "images", wells, 2, 1024, DIAMETER).layout.to_csv(folder / "layout.csv", index=False)


def plate_command(setting: Setting) -> Work:
    return command(
        setting, "experiment=images", f"input={setting.folder / 'images'}", f"layout={setting.folder / 'layout.csv'}"
    )


JOBS = {
    "features": features_job(FAMILIES),
    **{f"features_{family}": features_job((family,)) for family in FAMILIES},
    "plate": Job(partial(prepare_plate, wells=96), plate_command, repeats=1),
    "plate_quarter": Job(partial(prepare_plate, wells=24), plate_command, repeats=1),
}
GPU_JOBS = {"features": gpu_features}
