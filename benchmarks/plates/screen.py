"""M-RAM's uneven screen, with counts among its features, gaps, and a file a plate."""

from pathlib import Path
from typing import Any

from benchmarks.mram import screen

USUAL = screen.USUAL.partition(";")[0]


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Write the screen, and give the settings that analyse it."""
    return {key: value for key, value in screen.write(folder, scale).items() if key != "training"}
