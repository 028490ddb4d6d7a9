"""Rows of thousands of numbers, rewritten as one column.

Arrow passes over a block once for each column, which takes 2 to 7 times as long at 3,000 to 20,000 columns.
"""

import re

import numpy as np

WIDE = 1000  # columns of numbers, up to which a block is parsed as it is


def fold(block: bytes, separator: str, texts: int, numbers: int) -> tuple[bytes, np.ndarray] | None:
    r"""Split rows that hold so many ``texts`` and then so many ``numbers``; None if any row is different.

    It returns the text cells as rows that end in a spare cell, and the numbers a line each, with a zero in place of
    each row's text.

    >>> names, column = fold(b"TP53,1,2\nATM,3,4\n", ",", 1, 2)
    >>> names, column.tobytes()
    (b'TP53,end\nATM,end\n', b'0000\n1\n2\n000\n3\n4\n')
    """
    mark = re.escape(separator.encode())
    text_cells = re.compile(rb'(?!#)(?:(?:"(?:[^"\n]|"")*"|[^"\n%b]*)%b){%d}' % (mark, mark, texts))
    column = np.frombuffer(block, np.uint8).copy()
    row_starts, names = [0], []
    while (start := row_starts[-1]) < len(block):
        if not (found := text_cells.match(block, start)):
            return None
        names.append(found[0] + b"end\n")
        column[start : found.end() - 1] = ord("0")
        column[found.end() - 1] = ord("\n")
        row_starts.append(block.find(b"\n", start) + 1 or len(block))
    separators = np.flatnonzero(column == ord(separator))
    if (np.diff(separators.searchsorted(row_starts)) != numbers - 1).any():
        return None
    column[separators] = ord("\n")
    return b"".join(names), column
