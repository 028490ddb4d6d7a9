"""The jobs of a sweep, and the table that compares them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from hcs_torch.command.terminal import one_line
from hcs_torch.io.folder import SWEEP_TABLE, read_record

if TYPE_CHECKING:
    import pandas as pd

LAST = ["seconds", "device", "error", "folder", "log"]  # columns, after the keys and the figures
SHOWN_FIGURES, SHOWN_JOBS = 4, 30  # on the terminal

Status = Literal["waiting", "finished", "failed", "stopped"]


@dataclass(eq=False)
class Job:
    """One combination of a sweep's values."""

    number: int
    overrides: list[str]
    varied: dict[str, str]  # the keys that tell it from the others
    folder: Path = Path()
    status: Status = "waiting"
    error: str = ""
    log: str = ""
    record: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def numbered(cls, combinations: list[list[str]]) -> list[Self]:
        """A job for each list of overrides."""
        chosen = [dict(text.lstrip("+").partition("=")[::2] for text in own) for own in combinations]
        keys = [key for key in chosen[0] if len({own[key] for own in chosen}) > 1]
        return [
            cls(number, own, {key: values[key].removeprefix("'").removesuffix("'") for key in keys})
            for number, (own, values) in enumerate(zip(combinations, chosen, strict=True))
        ]

    def end(self, status: Status, error: str = "") -> None:
        """Say how it went."""
        self.status, self.error = status, error
        if status == "finished":
            record = read_record(self.folder)
            self.record = {key: record[key] for key in record.keys() & {"figures", "seconds", "device"}}

    def __str__(self) -> str:
        values = " ".join(f"{key}={value}" for key, value in self.varied.items())
        return one_line(f"Job {self.number} ({values})" if values else f"Job {self.number}")


def write_sweep_table(jobs: list[Job], staging: Path) -> None:
    """Replace, in one step, the table of the sweep whose staging folder this is."""
    from hcs_torch.io.write import write_table

    try:
        write_table(_table(jobs), staging / SWEEP_TABLE)
        (staging / SWEEP_TABLE).replace(staging.parent / SWEEP_TABLE)
    finally:
        (staging / SWEEP_TABLE).unlink(missing_ok=True)


def short_form(jobs: list[Job]) -> str:
    """The table for a terminal: the keys that vary, the first figures and the seconds."""
    table = _table(jobs)
    shown = table[[*table.columns[: -len(LAST)][: 2 + len(jobs[0].varied) + SHOWN_FIGURES], "seconds"]]
    text = shown.to_string(
        index=False,
        na_rep="",
        max_rows=SHOWN_JOBS,
        float_format=lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}",
    )
    return "\n".join(map(one_line, text.splitlines()))


def _table(jobs: list[Job]) -> "pd.DataFrame":
    import pandas as pd

    first = pd.DataFrame({"job": [job.number for job in jobs], "status": [job.status for job in jobs]})
    figures = pd.DataFrame([job.record.get("figures", {}) for job in jobs], dtype=float)
    seconds = [round(sum(job.record["seconds"].values()), 2) if job.record else float("nan") for job in jobs]
    folders = [str(job.folder) if job.record else "" for job in jobs]
    rest = [seconds, [job.record.get("device", "") for job in jobs], [job.error for job in jobs], folders]
    last = pd.DataFrame(dict(zip(LAST, [*rest, [job.log for job in jobs]], strict=True)))
    keys = pd.DataFrame([job.varied for job in jobs])
    keys = keys.rename(columns={key: f"{key}_setting" for key in keys if key in (*first, *figures, *last)})
    return pd.concat([first, keys, figures.rename(columns={x: f"{x}_figure" for x in LAST}), last], axis=1)
