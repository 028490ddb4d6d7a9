"""FASTQ files as blocks of reads, in constant memory. A file is unpacked in one thread while another matches it."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, cast

import numpy as np
from isal import igzip, isal_zlib

from hcs_torch.errors import InputError
from hcs_torch.experiments.count.method.reads import SLACK, Fragments, ReadBlock
from hcs_torch.io.files import ending
from hcs_torch.io.reader.text import is_gzipped, refusing
from hcs_torch.progress import Advance

BLOCK_BYTES = 4 << 20  # some 20,000 reads: enough that torch's cost per call does not show
HEADROOM = 1 << 20  # before a block's text, for the part of a record that the block before it left over
SCAN_BYTES = 1 << 19  # searched for newlines at a time, within the cache
ENDINGS = (".fastq", ".fq")

_NEWLINE, _RETURN, _AT, _PLUS = b"\n\r@+"
_GzipError = cast(type[Exception], isal_zlib.error)  # its stub calls the class an instance
_CLUSTER = re.compile(rb"@(?:[^\s:]+:){4,6}\d+")  # Illumina's name of a read, which ends in its place on the flow cell
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[Any, Callable[[], int]]]:
    """The file's text as a stream, and a function that tells how many of its own bytes have been read."""
    gzipped = is_gzipped(path)
    problem = "is cut short or damaged" if gzipped else "cannot be read"
    with (
        refusing(f"{path} {problem} ({{}}); copy it again", OSError, EOFError, _GzipError),
        path.open("rb") as file,
        igzip.GzipFile(fileobj=file, mode="rb") if gzipped else file as stream,
    ):
        yield stream, file.tell


def first_lines(path: Path, reads: int = 1) -> list[bytes]:
    """The four lines of each of the first ``reads``. Those beyond the file's end are empty."""
    with _unpacked(path) as (stream, _):
        return [stream.readline(1 << 16).removeprefix(_BYTE_ORDER_MARK) for _ in range(4 * reads)]


def is_fastq(path: Path) -> bool:
    """Whether a file's name or else its first lines say that it is FASTQ."""
    if ending(path) in ENDINGS:
        return True
    if re.search(r"(?i)\.(fastq|fq)\.(bz2|xz|zst|zip|ora)$", path.name):
        raise InputError(f"{path} is packed in a way that cannot be read; unpack it, or pack it with gzip")
    name, _, separator, _ = first_lines(path)
    return name.startswith(b"@") and separator.startswith(b"+")


def fragment_name(header: bytes) -> bytes:
    """The part of a read's first line that its mate shares.

    >>> fragment_name(b"@r7/1"), fragment_name(b"@M1:7:1101 2:N:0:ACGT"), fragment_name(b"@SRR1.7.2 length=50")
    (b'@r7', b'@M1:7:1101', b'@SRR1.7')
    """
    name = (header.split() or [b""])[0]
    return re.sub(rb"/[12]$", b"", re.sub(rb"^(@[SED]RR\d+\.\d+)\.[12]$", rb"\1", name))


@dataclass(frozen=True)
class _Records:
    """Reads with the start of each one's first line."""

    reads: ReadBlock
    header: np.ndarray

    def __getitem__(self, rows: slice) -> "_Records":
        return _Records(self.reads[rows], self.header[rows])

    def name(self, row: int) -> bytes:
        return fragment_name(self.reads.text[self.header[row] : self.reads.start[row]].tobytes())

    def name_and_letters(self, row: int) -> bytes:
        return self.reads.text[self.header[row] : self.reads.start[row] + self.reads.length[row]].tobytes()


class _Repeats:
    """Looks out for a file's first read. If it comes again, a lane was joined on twice."""

    def __init__(self, path: Path) -> None:
        self.path, self.first = path, b""

    def refuse(self, records: _Records, earlier: int) -> None:
        """Raise an error if it is among ``records``, which follow so many ``earlier`` ones."""
        if not earlier and len(records.reads) > 1 and records.name(0) != records.name(1):
            self.first = records.name_and_letters(0)
        if not (name := _CLUSTER.match(self.first)):  # other names may begin anew in each lane
            return
        rows = np.arange(0 if earlier else 1, len(records.header))
        for at in reversed(range(name.end() - 4, name.end())):  # the last four digits rule out nearly all
            rows = rows[records.reads.text.take(records.header[rows] + at, mode="clip") == self.first[at]]
        for row in rows.tolist():
            if records.name_and_letters(row) == self.first:
                raise InputError(
                    f"{self.path} has its first read again as read {earlier + row + 1:,}, so it holds a lane twice; "
                    "join the lanes again, or give them as they are"
                )


def read_fragments(paths: Sequence[Path], mates: Sequence[int], advance: Advance) -> Generator[Fragments, None, None]:
    """Blocks of the reads of some ``mates``, in step with each other. ``paths`` has a file for every mate."""
    with ExitStack() as stack:
        streams = {mate: stack.enter_context(closing(_read_records(paths[mate], advance))) for mate in mates}
        waiting = {mate: next(stream, None) for mate, stream in streams.items()}
        while len(ready := {mate: records for mate, records in waiting.items() if records}) == len(mates):
            count = min(len(records.reads) for records in ready.values())
            for row in (0, count - 1):
                if len(names := {records.name(row).decode(errors="replace") for records in ready.values()}) > 1:
                    raise InputError(
                        f"{paths[0]} and {paths[1]} are out of step: {' is paired with '.join(sorted(names))}; "
                        "give the files as the sequencer wrote them, or filter them together"
                    )
            yield {mate: records.reads[:count] for mate, records in ready.items()}
            for mate, records in ready.items():
                waiting[mate] = records[count:] if count < len(records.reads) else next(streams[mate], None)
    if ready:
        longer = next(iter(ready))
        raise InputError(f"{paths[1 - longer]} has fewer reads than its mate {paths[longer]}; copy both again")


def _read_records(path: Path, advance: Advance) -> Generator[_Records, None, None]:
    rest, reads, repeats = np.empty(0, np.uint8), 0, _Repeats(path)
    with closing(_read_ahead(path, advance)) as buffers:
        for buffer, size in buffers:
            start, stop = HEADROOM - len(rest), HEADROOM + size
            buffer[start:HEADROOM] = rest
            if not reads and buffer[start : min(start + 3, stop)].tobytes() == _BYTE_ORDER_MARK:
                start += 3
            if size < BLOCK_BYTES:
                stop = _end_last_record(buffer, start, stop)
            records, used = _parse(buffer[start:], stop - start, path, reads)
            repeats.refuse(records, reads)
            rest, reads = buffer[start + used : stop], reads + len(records.reads)
            if len(rest) > HEADROOM:
                raise InputError(f"{path} is not FASTQ after read {reads:,}: its lines do not end; copy it again")
            if len(records.reads):
                yield records
    if left_over := rest.tobytes().strip():
        problem = "is cut short within" if left_over.startswith(b"@") else "is not FASTQ at"
        raise InputError(f"{path} {problem} read {reads + 1:,}; copy it again")


def _read_ahead(path: Path, advance: Advance) -> Generator[tuple[np.ndarray, int], None, None]:
    """Buffers with the size of the text that follows their headroom. Only the last has less than a block."""
    if path.suffix.lower() == ".gz" and not path.stat().st_size:
        raise InputError(f"{path} is cut short: it has no bytes; copy it again")
    with _unpacked(path) as (stream, position), ThreadPoolExecutor(1) as unpacker:
        # One is being filled, one is being matched, and the one before it still holds the start of a record.
        buffers = cycle([np.empty(HEADROOM + BLOCK_BYTES + SLACK, np.uint8) for _ in range(3)])

        def fill() -> tuple[np.ndarray, int, int]:
            buffer = next(buffers)
            return buffer, stream.readinto(buffer.data[HEADROOM : HEADROOM + BLOCK_BYTES]), position()

        coming, size, done = unpacker.submit(fill), BLOCK_BYTES, 0
        while size == BLOCK_BYTES:
            buffer, size, reached = coming.result()
            if size == BLOCK_BYTES:
                coming = unpacker.submit(fill)
            advance(reached - done)
            done = reached
            yield buffer, size


def _end_last_record(buffer: np.ndarray, start: int, stop: int) -> int:
    """End the text in two newlines, whatever it ended in, and say where: a last read may be empty."""
    tail = max(stop - HEADROOM // 16, start)
    stop = tail + len(buffer[tail:stop].tobytes().rstrip())
    buffer[stop : stop + 2] = _NEWLINE
    return stop + 2


def _parse(text: np.ndarray, size: int, path: Path, earlier: int) -> tuple[_Records, int]:
    """The whole records in the first ``size`` bytes of ``text``, and the bytes that they take."""
    pieces = ((start, text[start : min(start + SCAN_BYTES, size)]) for start in range(0, size + 1, SCAN_BYTES))
    newlines = np.concatenate([np.flatnonzero(piece == _NEWLINE) + start for start, piece in pieces])
    header_end, read_end, separator_end, quality_end = newlines[: len(newlines) // 4 * 4].reshape(-1, 4).T
    header = np.concatenate([[0], quality_end + 1])
    length, qualities = read_end - header_end - 1, quality_end - separator_end - 1
    length -= text[read_end - 1] == _RETURN
    is_uneven = length != qualities
    if is_uneven.any():
        is_uneven = length != qualities - (text[quality_end - 1] == _RETURN)
    is_misplaced = (text[header[:-1]] != _AT) | (text[read_end + 1] != _PLUS)
    if len(broken := np.flatnonzero(is_misplaced | is_uneven)):
        problem = "a read is four lines, of which the first starts with @ and the third with +"
        if not is_misplaced[broken[0]]:
            problem = "its letters and its qualities differ in number"
        raise InputError(f"{path} is cut short, damaged or not FASTQ at read {earlier + broken[0] + 1:,}: {problem}")
    return _Records(ReadBlock(text=text, start=header_end + 1, length=length), header[:-1]), int(header[-1])
