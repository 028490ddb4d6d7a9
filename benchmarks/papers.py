"""Whole commands at the scale of the papers: a GPU beside its node's CPU, or without one the share of host work."""

import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from benchmarks import sizes
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.io.write import write_table

Settings = dict[str, Any]

COMMAND_GOAL, COMPUTE_GOAL = 5, 20  # gains over the node's CPU, on an H100
EMULATED_BLOCK_MB = 256  # the emulator's blocks lie in host memory
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# As a GPU's allocator does. Handing the emulator's blocks back to the system would count as work of the host.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
EMULATED_COMMAND = """from hcs_torch.command.cli import script
from tests.gpu.emulator import EmulatedGpu
with EmulatedGpu() as gpu:
    status = script()
print(gpu.seconds, gpu.launches.total())
raise SystemExit(status)"""


def usual_screen(experiment: str, times: float, folder: Path, scale: float) -> Settings:
    return import_module(f"benchmarks.{experiment}.screen").write(folder, times * scale)


def many_training_sets(folder: Path, scale: float) -> Settings:
    """The usual screen, and sets of 8 to 30 genes. As with a pathway database, the screen sees few of them."""
    settings, rng = usual_screen("mram", 1, folder, 1), np.random.default_rng(0)
    genes, sets = pd.read_csv(settings["layout"])["gene"].dropna().unique(), Path(settings["training"])
    lines = sets.read_text().splitlines()
    for number in range(len(lines), round(600 * scale)):
        lines.append("\t".join([f"pathway {number}", "", *rng.choice(genes, rng.integers(8, 31), replace=False)]))
    sets.write_text("\n".join(lines))
    return settings


def many_contrasts(folder: Path, scale: float) -> Settings:
    """A library of 18,000 genes with 4 guides each."""
    screen = pooled_screen(genes=18_000, contrasts=max(round(500 * scale), 1))
    write_table(screen.counts, folder / "counts.csv")
    write_table(screen.design, folder / "design.csv")
    return {"input": str(folder / "counts.csv"), "design": str(folder / "design.csv")}


PAPERS: dict[str, tuple[str, Callable[[Path, float], Settings]]] = {  # the experiment, and what writes its input
    "600_training_sets": ("mram", many_training_sets),
    "500_contrasts": ("hitselect", many_contrasts),
    "10000_samples": ("scudo", partial(usual_screen, "scudo", 10_000 / 200)),
    "2500000_cells": ("phenotypes", partial(usual_screen, "phenotypes", 2_500_000 / 100_000)),
    "plate_of_images": ("images", partial(usual_screen, "images", 384 / 24)),
}


def check_paper(name: str, device: torch.device, scale: float = 1) -> dict[str, Any]:
    """One row for ``scripts/check-gpu``, on a simulated input of ``scale`` times the paper's size."""
    experiment, write = PAPERS[name]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"experiment": experiment, **write(Path(folder), scale), "progress": False}
        row = beside_the_cpu(settings, device) if device.type == "cuda" else host_share(settings)
    return {"scale": scale, **row}


def beside_the_cpu(settings: Settings, device: torch.device) -> dict[str, Any]:
    """Wall time on the GPU and on all of the node's cores. Triton compiles in the first of two runs on the GPU."""
    first, gpu, cpu = (run_command(settings | {"device": where}) for where in (device, device, "cpu"))
    whole, computing = cpu["seconds"] / gpu["seconds"], cpu["compute"] / gpu["compute"]
    remarks = [f"computing gains {computing:.1f}x", f"the first run took {first['seconds']:.0f} s"]
    if whole < COMMAND_GOAL or computing < COMPUTE_GOAL:
        remarks.append(f"misses the goals of {COMMAND_GOAL}x and {COMPUTE_GOAL}x")
    row = {"seconds": gpu["seconds"], "cpu_seconds": cpu["seconds"], "cpu_ratio": whole, "compute_ratio": computing}
    return row | {"stages": {stage: gpu[stage] for stage in sizes.STAGES}, "remark": "; ".join(remarks)}


def host_share(settings: Settings) -> dict[str, Any]:
    """CPU time on one thread, and how much of that a GPU would leave to the host.

    That is the time of a run on the emulated GPU, less what the emulator spent in the GPU's place.
    """
    with patch.dict(os.environ, ONE_THREAD | KEEP_FREED_MEMORY):
        cpu = run_command(settings | {"device": "cpu"})
        emulated = run_command(settings | {"device": "cuda", "block_mb": EMULATED_BLOCK_MB}, ("-c", EMULATED_COMMAND))
    standing_in, launches = map(float, emulated["printed"].splitlines()[-1].split())
    host = emulated["cpu_seconds"] - standing_in
    row = {"cpu_seconds": cpu["cpu_seconds"], "host_seconds": host, "host_share": host / cpu["cpu_seconds"]}
    remark = f"host work {host:.1f} s, or {row['host_share']:.0%}; {launches:,.0f} launches"
    return row | {"launches": int(launches), "stages": {stage: cpu[stage] for stage in sizes.STAGES}, "remark": remark}


def run_command(settings: Settings, program: tuple[str, str] = ("-m", "hcs_torch")) -> dict[str, Any]:
    """The seconds of a fresh process, in all and by stage, and what it printed."""
    with tempfile.TemporaryDirectory() as out:
        printed, spent = sizes.timed(
            *program, *(sizes.as_override(*pair) for pair in (settings | {"out": out}).items())
        )
        stages = json.loads(Path(out, "run.json").read_bytes())["seconds"]
    return {**spent, **sizes.by_stage(stages, spent["seconds"]), "printed": printed}
