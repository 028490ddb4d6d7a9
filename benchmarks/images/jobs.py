"""The jobs of ``images``."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.agreement import Agreement, largest_difference, largest_relative_difference
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package

FAMILIES = ("intensity", "shape", "haralick", "zernike")
FIELDS, SIDE, DIAMETER = 8, 768, 24
TOP = 255 * 32 / 31  # our 32 levels up to here are cp_measure's
# What both programs define alike: our name, and cp_measure's.
SHARED = {
    "intensity": {"mean": "Intensity_MeanIntensity", "sd": "Intensity_StdIntensity"},
    "shape": {"perimeter": "Perimeter", "convex_area": "ConvexArea", "feret_max": "MaxFeretDiameter"},
    "haralick": {"entropy": "Entropy_3_00_32"},
    "zernike": {f"{n}_{m}": f"Zernike_{n}_{m}" for n in range(10) for m in range(n % 2, n + 1, 2)},
}
AGREEMENTS = {
    **{family: (Agreement(family, largest_relative_difference, 1e-4),) for family in FAMILIES[:3]},
    # Our disc lies about the centroid, and cp_measure's is the smallest that holds the object. They are the same
    # disc only for an object that a half turn leaves as it is, such as a simulated nucleus.
    "zernike": (Agreement("zernike", largest_difference, 1e-6),),
}


def _fields(count: int, side: int) -> dict[str, np.ndarray]:
    """Fields in 8 bits, and their masks. One of the full size has about 135 nuclei."""
    from hcs_torch.experiments.images.simulate import draw_field

    rng = np.random.default_rng(0)
    planes, labels, _ = zip(*(draw_field(rng, side, DIAMETER) for _ in range(count)), strict=True)
    levels = (np.stack(planes)[:, 0] // 6).clip(9, 254)  # cp_measure leaves out pairs with level 0
    return {"levels": levels, "labels": np.stack(labels)}


def _is_symmetric(labels: np.ndarray) -> list[bool]:
    """For each object of each field, whether a half turn leaves it as it is."""
    from scipy.ndimage import find_objects

    masks = (field[box] == label for field in labels for label, box in enumerate(find_objects(field), 1))
    return [np.array_equal(mask, np.flip(mask)) for mask in masks]


def prepare_features(setting: Setting) -> None:
    fields = _fields(*setting.size((FIELDS, SIDE), tiny=(2, 192)))
    np.savez(setting.folder / "fields.npz", **fields, symmetric=_is_symmetric(fields["labels"]))


def _answer(families: tuple[str, ...], values_of: Callable[[str, str], np.ndarray], symmetric: np.ndarray) -> Answer:
    """A table (features, objects) a family, put together off the clock from ``values_of(family, our name)``."""

    def table(family: str) -> np.ndarray:
        return np.array([values_of(family, name) for name in SHARED[family]])

    answer = {family: partial(table, family) for family in families}
    if "zernike" in families:
        answer["zernike"] = lambda: table("zernike")[:, symmetric]
    return answer


def our_features(setting: Setting, families: tuple[str, ...]) -> Work:
    fields = dict(np.load(setting.folder / "fields.npz"))
    measure = _measuring(fields, setting.device, families)

    def work() -> Answer:
        features = measure()
        return _answer(families, lambda family, name: features[name].cpu().numpy(), fields["symmetric"])

    return work


def gpu_features(device: str, scale: float) -> Callable[[], Any]:
    """All four families, on a GPU's batch of 16 fields."""
    import torch

    work = _measuring(_fields(16, round(SIDE * scale**0.5)), device, FAMILIES)
    return lambda: torch.stack(list(work().values()))


def _measuring(fields: Mapping[str, np.ndarray], device_name: str, families: tuple[str, ...]) -> Work:
    import torch

    from hcs_torch.ops.blocks import parallel_map, workers
    from hcs_torch.ops.morphology import haralick
    from hcs_torch.ops.morphology.intensity import intensity
    from hcs_torch.ops.morphology.objects import Features, Objects
    from hcs_torch.ops.morphology.shape import shape
    from hcs_torch.ops.morphology.zernike import zernike

    device = torch.device(device_name)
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
        found = parallel_map(measure, range(len(images)), device)
        return {name: torch.cat([part[name] for part in found]) for family in families for name in SHARED[family]}

    return work


def cp_features(setting: Setting, families: tuple[str, ...], accelerator: str | None) -> Work:
    """All fields in one call, which lets cp_measure use its own threads, up to NUMBA_NUM_THREADS."""
    import cp_measure
    from cp_measure.bulk import get_core_measurements

    cp_measure.set_accelerator(accelerator)
    functions, saved = get_core_measurements(sanitize=False), dict(np.load(setting.folder / "fields.npz"))
    labels, images = list(saved["labels"]), list(saved["levels"] / 255)
    calls = {
        "intensity": [functions["intensity"]],
        "shape": [functions["sizeshape"], functions["feret"]],
        "haralick": [partial(functions["texture"], gray_levels=32)],
        "zernike": [functions["zernike"]],
    }

    def values_of(results: list[list[dict[str, np.ndarray]]], family: str, our_name: str) -> np.ndarray:
        name = SHARED[family][our_name]
        values = np.concatenate([field[name] for result in results for field in result if name in field])
        return 255 * values if family == "intensity" else values

    def work() -> Answer:
        results = [call(labels, images) for family in families for call in calls[family]]
        return _answer(families, partial(values_of, results), saved["symmetric"])

    return work


def features_job(families: tuple[str, ...]) -> Job:
    """The ``families`` on the same masks, beside both of cp_measure's back ends."""
    with_numpy = Peer(
        name="cp_measure",
        side=partial(cp_features, families=families, accelerator=None),
        agreements=tuple(check for family in families for check in AGREEMENTS[family]),
        threaded=False,
        fair=False,
        missing=python_package("cp_measure"),
        repeats=3,
    )
    with_numba = replace(
        with_numpy,
        name="cp_measure_numba",
        side=partial(cp_features, families=families, accelerator="numba"),
        threaded=True,
        fair=True,
        missing=lambda: with_numpy.missing() or python_package("numba")(),
        repeats=15,
    )
    return Job(
        prepare=prepare_features,
        ours=partial(our_features, families=families),
        peers=(with_numpy, with_numba),
        repeats=15,
    )


def gpu_nuclei(device: str, scale: float) -> Callable[[], Any]:
    """The network and its instances, on a GPU's batch of 16 fields. Outlines may differ by a pixel, but not counts."""
    import torch

    from hcs_torch.experiments.images.method.nuclei import Typical, find_nuclei
    from hcs_torch.experiments.images.read.weights import read_network

    fields = torch.tensor(_fields(16, round(SIDE * scale**0.5))["levels"].astype(np.float32), device=device)
    network, typical = read_network(device=torch.device(device)), Typical(diameter=DIAMETER, brightness=140)
    return lambda: find_nuclei(network, fields, typical)[0].amax((1, 2)).float()


def prepare_plate(setting: Setting, wells: int, fields: int = 2, side: int = 1024) -> None:
    """Fields in 2 channels, with about 260 cells a megapixel."""
    from hcs_torch.experiments.images.simulate import imaged_plate

    wells, side = setting.size((wells, side), tiny=(min(wells, 4), 192))
    plate = imaged_plate(setting.folder / "images", wells=wells, fields=fields, side=side, diameter=DIAMETER)
    plate.layout.to_csv(setting.folder / "layout.csv", index=False)


def plate_command(setting: Setting) -> Work:
    return command(
        setting, "experiment=images", f"input={setting.folder / 'images'}", f"layout={setting.folder / 'layout.csv'}"
    )


JOBS = {
    "features": features_job(FAMILIES),
    **{f"features_{family}": features_job((family,)) for family in FAMILIES},
    "plate": Job(prepare=partial(prepare_plate, wells=96), ours=plate_command, repeats=1),
    "plate_quarter": Job(prepare=partial(prepare_plate, wells=24), ours=plate_command, repeats=1),
    "large_field": Job(prepare=partial(prepare_plate, wells=1, fields=1, side=4096), ours=plate_command, repeats=1),
    "small_fields": Job(prepare=partial(prepare_plate, wells=1, fields=16), ours=plate_command, repeats=1),
}
GPU_JOBS = {"features": gpu_features, "nuclei": gpu_nuclei}
