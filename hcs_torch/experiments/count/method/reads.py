"""Reads as the method sees them, wherever they come from."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hcs_torch.progress import Advance

LONGEST_READ = 600  # letters that are looked at; the longest reads of a MiSeq, merged
SLACK = 2 * LONGEST_READ  # bytes after the last read of a block's text, so that any window lies within it


@dataclass(frozen=True)
class ReadBlock:
    """Some reads, as stretches of a text that goes on for :data:`SLACK` bytes after them."""

    text: np.ndarray  # uint8
    start: np.ndarray
    length: np.ndarray

    @classmethod
    def of(cls, letters: np.ndarray) -> "ReadBlock":
        """The rows of ``letters`` (reads, width), which are padded with 0."""
        count, width = letters.shape
        text = np.concatenate([letters.ravel(), np.zeros(SLACK, np.uint8)])
        return cls(text=text, start=np.arange(count) * width, length=np.count_nonzero(letters, axis=1))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: slice | np.ndarray) -> "ReadBlock":
        return ReadBlock(text=self.text, start=self.start[rows], length=self.length[rows])

    def letters(self, width: int | None = None) -> np.ndarray:
        """The first ``width`` letters of each read, by default all, as rows that are padded with 0."""
        width = width or int(np.clip(self.length.max(initial=0), 1, LONGEST_READ))
        letters = sliding_window_view(self.text, width)[self.start]
        if self.length.min(initial=width) < width:
            masks_by_length = np.tri(width + 1, width, -1, dtype=np.uint8) * np.uint8(255)
            letters &= masks_by_length.take(self.length, axis=0, mode="clip")
        return letters


def joined(blocks: Sequence[ReadBlock]) -> ReadBlock:
    """The reads of ``blocks`` in one that holds nothing else."""
    parts = [block.letters() for block in blocks] or [np.zeros((0, 1), np.uint8)]
    width = max(part.shape[1] for part in parts)
    return ReadBlock.of(np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts]))


Fragments = dict[int, ReadBlock]  # the same DNA fragments as each mate (0 for R1, 1 for R2) has read them


@dataclass(frozen=True, kw_only=True)
class Lane:
    """One file of a sample's reads, or the two files of paired-end reads."""

    sample: str
    files: tuple[str, ...]  # by mate
    sizes: tuple[int, ...]  # their bytes
    # Reads the given mates from the start, and tells a function how many more of their bytes are done.
    # A block is good only until the next is asked for.
    blocks: Callable[[Sequence[int], Advance], Generator[Fragments, None, None]]
