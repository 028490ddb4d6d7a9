"""What a run must own up to: its checks, what it left out and assumed, where it ran and where its time went."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from hcs_torch.errors import counted

Status = Literal["pass", "warn", "fail"]
STATUSES: tuple[Status, ...] = ("pass", "warn", "fail")  # from the best to the worst


@dataclass(frozen=True)
class Check:
    """Whether the data can carry an answer, in one respect. One that fails is a finding, not an error."""

    name: str  # a few plain words, the same in every run: "Replicate agreement"
    status: Status
    detail: str  # whole sentences: what was measured, what is usual, and what the run did about it


def grade(value: float, *, warn: float, fail: float) -> Status:
    """The status of a measure that is good until it passes ``warn``, and bad past ``fail``. NaN warns.

    >>> grade(0.9, warn=0.7, fail=0.4), grade(0.5, warn=0.7, fail=0.4), grade(0.3, warn=0.1, fail=0.2)
    ('pass', 'warn', 'fail')
    """
    worse = 1 if fail > warn else -1
    if worse * value > worse * fail:
        return "fail"
    return "pass" if worse * value <= worse * warn else "warn"


def worst(statuses: Iterable[Status]) -> Status:
    """The worst of ``statuses``, such as those of several samples.

    >>> worst(["pass", "fail", "warn"]), worst([])
    ('fail', 'pass')
    """
    return max(statuses, key=STATUSES.index, default="pass")


@dataclass
class LeftOut:
    """Things of one ``kind`` (well, feature, row ...) that were left out for one ``reason``."""

    kind: str
    reason: str
    items: list[str]

    def counted(self) -> str:
        """The count and the kind."""
        return counted(len(self.items), self.kind)


@dataclass
class Ledger:
    """Readers and methods write to a ledger; the summary, the report and ``run.json`` show it."""

    checks: list[Check] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    device: str = ""  # in words

    def check(self, name: str, status: Status, detail: str) -> None:
        """Record a :class:`Check`. A run has one of each name, which speaks for all its plates or samples."""
        self.checks = [*(check for check in self.checks if check.name != name), Check(name, status, detail)]

    def leave_out(self, kind: str, reason: str, items: Iterable[object]) -> None:
        """Record ``items``, if there are any, beside earlier ones of that kind and reason."""
        names = [str(item) for item in items]
        earlier = next((entry for entry in self.left_out if (entry.kind, entry.reason) == (kind, reason)), None)
        if earlier:
            earlier.items += names
        elif names:
            self.left_out.append(LeftOut(kind, reason, names))

    def note(self, text: str) -> None:
        """Record, once, something that the reader of the results should know."""
        if text not in self.notes:
            self.notes.append(text)

    def extend(self, other: "Ledger") -> None:
        """Record what ``other`` has checked, left out and noted."""
        for check in other.checks:
            self.check(check.name, check.status, check.detail)
        for entry in other.left_out:
            self.leave_out(entry.kind, entry.reason, entry.items)
        for note in other.notes:
            self.note(note)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the time spent inside the block to the stage ``name``."""
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
