"""Zip archives, which are either workbooks or downloads that hold tables."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

from hcs_torch.io.walk import HIDDEN

ZIP = b"PK\x03\x04"  # how such a file starts
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}


def packed_files(path: Path) -> list[str]:
    """The files in a zip archive, but for hidden ones. A workbook has none, nor has any other or a damaged file."""
    with path.open("rb") as stream:
        if stream.read(len(ZIP)) != ZIP:
            return []
        try:
            with zipfile.ZipFile(stream) as archive:
                names = [member.filename for member in archive.infolist() if not member.filename.endswith("/")]
        except ZIP_ERRORS:
            return []
    if not _WORKBOOK_PARTS.isdisjoint(names):
        return []
    return sorted(name for name in names if not any(part.startswith(HIDDEN) for part in PurePosixPath(name).parts))
