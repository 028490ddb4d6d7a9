"""The limits of size. They lie above what users bring, and stop a damaged file before it fills the memory."""

from hcs_torch.errors import InputError

MOST_COLUMNS = 1_000_000  # of a table
LONGEST_LINE = 32 << 20  # bytes
MOST_WORKBOOK_CELLS = 50_000_000  # from A1 to the last row and column of each sheet
MOST_EMPTY_CELLS = 2_000_000  # in the empty rows and columns of an .xlsx sheet; each takes 40 bytes to load
MOST_WORKBOOK_BYTES = 4 << 30  # unpacked
FREELY_UNPACKED = 64 << 20  # bytes; a file that unpacks to more ...
MOST_PACKING = 200  # ... may grow this many times. Measurements grow 2 to 10 times.
FREELY_GUNZIPPED = 512 << 20  # but a sparse table, such as genes by functions, grows up to 1,000 times as text
MOST_PIXELS = 500_000_000  # of a plane
MOST_STACK_BYTES = 16 << 30  # of the planes that are decoded together
MOST_XML_DEPTH = 64  # levels; index files and OME-XML have fewer than ten
MOST_CONFIGURED_WELLS = 10_000_000  # that the first lines of a cellHTS2 configuration announce


def require_at_most(found: int, limit: int, what: str, where: object, remedy: str) -> None:
    """Refuse a file that has more than ``limit`` of ``what``."""
    if found > limit:
        raise InputError(f"{where} has more than {limit:,} {what}, which is the limit; {remedy}")


def require_columns(found: int, where: object) -> None:
    """Refuse a table that is too wide."""
    require_at_most(found, MOST_COLUMNS, "columns", where, "check its line ends, or split it")


def require_packing(unpacked: int, packed: int, where: object, free: int = FREELY_UNPACKED) -> None:
    """Refuse a file whose ``packed`` bytes stand for far too many."""
    if unpacked > max(free, MOST_PACKING * packed):
        raise InputError(
            f"{where} unpacks to more than {MOST_PACKING} times its size, which is the limit; "
            "if it is sound, save it as plain CSV with every cell"
        )
