"""A file's bytes, packed or not, as blocks of lines in UTF-8, and those as rows of cells."""

import codecs
import csv
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from hcs_torch.errors import InputError
from hcs_torch.io import limits
from hcs_torch.io.reader.archives import ZIP_ERRORS, packed_files
from hcs_torch.tables.vocabulary import RUNNABLE

BLOCK_BYTES = 4 << 20  # read at a time, so that a file never has to fit in memory as text
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference: valid UTF-8 is hardly ever anything else
SIGNATURE_BYTES = 64  # more than any format needs to be told by its start
LONGEST_WORD = 1024  # bytes without an ASCII character, that are read on to end a block between characters
GZIP = b"\x1f\x8b"  # how such a file starts
GUARDED = f"^'{RUNNABLE}"  # text behind the apostrophe that keeps a spreadsheet from running it

Rows = list[list[str]]


@contextmanager
def refusing(message: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a library's ``errors`` into ours. Their text takes the place of the last {} in ``message``."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(" ".join(str(error).split()).join(message.rsplit("{}", 1))) from None


def is_gzipped(path: Path) -> bool:
    """Whether a file is gzipped, whatever its name."""
    with path.open("rb") as stream:
        return stream.read(2) == GZIP


@contextmanager
def _reading(path: Path, member: str) -> Iterator[Callable[[int], bytes]]:
    """A function that reads on in a plain or gzipped file, or in a zip archive's ``member`` or only file."""
    if not member and len(members := packed_files(path)) == 1:
        member = members[0]
    gzipped, unpacked = is_gzipped(path), 0
    kind = "a damaged zip file" if member else "a damaged gzip file" if gzipped else "unreadable"
    refusal = f"{path} is {kind} ({{}}); copy or export it again"
    with pa.OSFile(os.fsencode(path)) as file, ExitStack() as stack:
        if member:
            with refusing(refusal, *ZIP_ERRORS):
                stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(member))
        else:
            stream = stack.enter_context(pa.input_stream(file, "gzip" if gzipped else None))

        def read(size: int) -> bytes:
            nonlocal unpacked
            with refusing(refusal, *ZIP_ERRORS):
                data = stream.read(size)
            unpacked += len(data)
            limits.require_packing(unpacked, file.size() if member else file.tell(), path, limits.FREELY_GUNZIPPED)
            return data

        yield read


def first_bytes(path: Path, member: str = "") -> bytes:
    """The start of what a file holds, which tells its format."""
    with _reading(path, member) as read:
        return read(SIGNATURE_BYTES)


def all_bytes(path: Path, member: str = "") -> bytes:
    """The whole of what a file holds."""
    with _reading(path, member) as read:
        return b"".join(iter(lambda: read(BLOCK_BYTES), b""))


def text_blocks(path: Path, member: str = "") -> Iterator[bytes]:
    """A file's text as UTF-8, in blocks of whole lines that end in \\n. Only the last may lack its line end."""
    rest = b""
    for data, last in _as_utf_8(path, member):
        text = rest + data
        end = len(text) if last else max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1  # \r may be half an end
        if not last and len(rest) <= BLOCK_BYTES and count_quotes(text, end) % 2:  # inside a quoted cell
            end = 0
        block, rest = text[:end], text[end:]
        limits.require_at_most(len(rest), limits.LONGEST_LINE, "bytes in a line", path, "check that it is a table")
        if block:
            yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _as_utf_8(path: Path, member: str) -> Iterator[tuple[bytes, bool]]:
    """Stretches of text, and whether each is the last. Plain ASCII needs no decoding, and says nothing of the rest."""
    refusal = InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV (UTF-8) or Excel")
    decoder, last = None, False
    with _reading(path, member) as read:
        while not last:
            data = read(BLOCK_BYTES)
            last = len(data) < BLOCK_BYTES
            try:
                if not (decoder or data.isascii()):
                    while data[-1] > 127 and len(data) < BLOCK_BYTES + LONGEST_WORD and (more := read(2)):
                        data += more  # to the end of a character
                    decoder = codecs.getincrementaldecoder(_encoding(data))()
                data = decoder.decode(data, last).replace("\ufeff", "").encode() if decoder else data
            except UnicodeError:
                raise refusal from None
            if b"\0" in data:
                raise refusal
            yield data, last


def _encoding(data: bytes) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0)
    return min((reading.encoding for reading in readings), key=ENCODINGS.index, default=ENCODINGS[0])


def count_quotes(text: bytes, end: int = -1) -> int:
    """The quotation marks in ``text``, or before its ``end``. NumPy counts far faster than ``bytes`` does."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8, end) == ord('"'))) if b'"' in text else 0


def split_rows(text: bytes, separator: str, where: object) -> Rows:
    """Split ``text`` into rows of stripped cells."""
    try:
        rows = [[*map(str.strip, row)] for row in cells_of(text.decode() + "\n\x1e", separator)]
    except csv.Error as error:
        raise InputError(f"{where} cannot be split into cells ({error}); look for an unclosed quotation mark") from None
    if rows[-1] != [""]:  # the end mark was swallowed
        raise InputError(f"{where} has an unclosed quotation mark at {rows[-1][-1][:30]!r}; close or remove it")
    return rows[: -2 if text.endswith(b"\n") else -1]


def cells_of(text: str, separator: str) -> Iterator[list[str]]:
    """The rows of ``text`` as they are written."""
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t")
