"""Products of one matrix of counts with a batch of factors, by its non-zero cells alone where that pays."""

import copy
import threading
import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.dispatch import tuned
from hcs_torch.ops.sort import sort

# The share of non-zero cells below which the sparse products are the quicker. Measured: on the CPU they draw level
# at 0.2 with 9 topics and at 0.4 with 50; on an H100 at 0.05.
SPARSE_BELOW = {"cpu": 0.3, "gpu": 0.04}
DENSE_CPU_BYTES = 2 << 20  # a block of quotients that is still in the cache when it is read again
LEAST_FITTED = 1e-30
LANES = 8  # of a CPU vector; torch takes ten times as long over products that are narrower

_silencing = threading.Lock()  # warnings are filtered for the whole process


class Quotients(NamedTuple):
    """What one step needs of Z = left right' and Q = counts / Z, neither of which is kept."""

    by_row: Tensor  # (fits, rows, width): Q right
    by_column: Tensor  # (fits, columns, width): Q' left
    log_sum: Tensor | None  # (fits,) float64: the sum of counts * log Z


class DenseCounts:
    """Counts (rows, columns), taken in blocks of rows."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix.contiguous()
        self.room = budget(matrix.device, DENSE_CPU_BYTES)  # asked once: on a GPU that takes longer than a step
        self.bytes_each = 2 * matrix.shape[1] * matrix.element_size() * min(len(matrix), 64)

    def reserve(self, fits: int) -> None:
        """Prepare for batches of up to ``fits``: there is nothing to do."""

    def arrange(self, right: Tensor) -> Tensor:
        """``right`` (fits, columns, width), laid out as the products like it."""
        return right.mT.contiguous().mT

    def sqrt(self) -> "DenseCounts":
        """The square roots of the counts."""
        return DenseCounts(self.matrix.sqrt())

    def times(self, right: Tensor) -> Tensor:
        """counts @ ``right``, for each fit."""
        return (right.mT @ self.matrix.T).mT

    def transposed_times(self, left: Tensor) -> Tensor:
        """counts' @ ``left``, for each fit."""
        return (left.mT @ self.matrix).mT

    def quotients(self, left: Tensor, right: Tensor, measure: bool) -> Quotients:
        """``left`` is (fits, rows, width) and ``right`` (fits, columns, width). Only ``measure`` takes logarithms."""
        fits, columns, width = right.shape
        by_row, by_column, log_sums = [], right.new_zeros((fits, width, columns)), []
        room = max(self.room, fits * self.bytes_each)  # thinner blocks would spend their time adding up `by_column`
        for block in split(len(self.matrix) or 1, 2 * fits * columns * right.element_size(), room):
            counts, left_block = self.matrix[block], left[:, block]
            fitted = torch.bmm(left_block, right.mT).clamp_(min=LEAST_FITTED)
            if measure:
                log_sums.append(fitted.log().mul_(counts).sum(2).sum(1, dtype=torch.float64))
            torch.div(counts, fitted, out=fitted)
            by_row.append(torch.bmm(right.mT, fitted.mT).mT)
            by_column.baddbmm_(left_block.mT, fitted)
        return Quotients(torch.cat(by_row, 1), by_column.mT, torch.stack(log_sums).sum(0) if measure else None)

    def log_ratios(self, left: Tensor, right: Tensor) -> Tensor:
        """Each row's sum of counts * log Q, for one fit's ``left`` (rows, width) and ``right`` (columns, width)."""
        blocks = split(len(left), 2 * len(right) * right.element_size(), self.room)
        parts = ((self.matrix[block], (left[block] @ right.T).clamp_(min=LEAST_FITTED)) for block in blocks)
        return torch.cat(
            [(counts / fitted).clamp_(min=LEAST_FITTED).log_().mul_(counts).sum(1) for counts, fitted in parts]
        )


class _Lists(NamedTuple):
    """The cells of a batch, line by line (rows, or columns), as the blocks of one block-diagonal matrix."""

    starts: Tensor  # (fits * lines + 1,) of each line's cells
    across: Tensor  # (fits * cells,) each cell's place in its line


class SparseCounts:
    """The non-zero cells of the counts, listed by row and by column. Every sum runs in a fixed order."""

    def __init__(self, matrix: Tensor) -> None:
        self.rows, self.columns = matrix.shape
        row, column = matrix.nonzero().unbind(1)
        self.values = matrix[row, column]
        self.cells = len(row)
        keys = sort((column << 32).bitwise_or_(torch.arange(self.cells, device=matrix.device)))
        order = keys.int()  # the low half
        self.values_by_column = self.values.index_select(0, order)
        self._one = (
            _Lists(_starts(row.contiguous(), self.rows), column.int()),
            _Lists(_starts(keys >> 32, self.columns), row.int().index_select(0, order)),
            order,
        )
        self.bytes_each = self.cells * (16 + 3 * matrix.element_size())  # three indices; Z, Q and Q by column
        self.reserved = 0
        self.reserve(1)
        self.pattern = self._pattern(1)

    def reserve(self, fits: int) -> None:
        """List the cells of ``fits`` copies. A smaller batch takes the first ones, so retiring a fit costs nothing."""
        if fits <= self.reserved:
            return
        self.reserved, (by_row, by_column, order) = fits, self._one
        fit = torch.arange(fits, dtype=torch.int32, device=order.device)[:, None]

        def tiled(lists: _Lists, length: int) -> _Lists:
            later = (lists.starts[1:] + fit * self.cells).flatten()
            return _Lists(torch.cat([lists.starts[:1], later]), (lists.across + fit * length).flatten())

        self.by_row, self.by_column = tiled(by_row, self.columns), tiled(by_column, self.rows)
        self.order = (order + fit * self.cells).flatten().long()
        self.reordered = self.values.new_empty(len(self.order))

    def arrange(self, right: Tensor) -> Tensor:
        """``right`` (fits, columns, width), laid out as the products like it."""
        return right.contiguous()

    def sqrt(self) -> "SparseCounts":
        """The square roots of the counts."""
        root = copy.copy(self)
        root.values, root.values_by_column = self.values.sqrt(), self.values_by_column.sqrt()
        return root

    def times(self, right: Tensor) -> Tensor:
        """counts @ ``right``, for each fit."""
        return _weighted_sums(self.by_row, self.rows, self.values.expand(len(right), -1).flatten(), right)

    def transposed_times(self, left: Tensor) -> Tensor:
        """counts' @ ``left``, for each fit."""
        weights = self.values_by_column.expand(len(left), -1).flatten()
        return _weighted_sums(self.by_column, self.columns, weights, left)

    def quotients(self, left: Tensor, right: Tensor, measure: bool) -> Quotients:
        """``left`` is (fits, rows, width) and ``right`` (fits, columns, width). Only ``measure`` takes logarithms."""
        fitted = self._fitted(left, right)
        log_sum = fitted.log().mul_(self.values).sum(1, dtype=torch.float64) if measure else None
        quotient = torch.div(self.values, fitted, out=fitted).flatten()
        by_row = _weighted_sums(self.by_row, self.rows, quotient, right)
        # Unlike index_select, take is threaded, so a fit's cells stay in the cache of the core that made them.
        quotient = torch.take(quotient, self.order[: len(quotient)], out=self.reordered[: len(quotient)])
        return Quotients(by_row, _weighted_sums(self.by_column, self.columns, quotient, left), log_sum)

    def log_ratios(self, left: Tensor, right: Tensor) -> Tensor:
        """Each row's sum of counts * log Q, for one fit's ``left`` (rows, width) and ``right`` (columns, width)."""
        terms = (self.values / self._fitted(left[None], right[None].contiguous())[0]).log_().mul_(self.values)
        return _weighted_sums(self.by_row, self.rows, terms, terms.new_ones((1, self.columns, 1))).flatten()

    def _fitted(self, left: Tensor, right: Tensor) -> Tensor:
        """Z (fits, cells), in a buffer that the next call overwrites."""
        fits, _, width = left.shape
        if len(self.pattern) != fits * self.rows:
            self.pattern = self._pattern(fits)
        if width < LANES:
            left, right = (pad(part, (0, LANES - width)) for part in (left, right))
        torch.sparse.sampled_addmm(self.pattern, left.flatten(0, 1), right.flatten(0, 1).T, beta=0, out=self.pattern)
        return self.pattern.values().view(fits, -1).clamp_(min=LEAST_FITTED)

    def _pattern(self, fits: int) -> Tensor:
        cells, shape = fits * self.cells, (fits * self.rows, fits * self.columns)
        lists = (self.by_row.starts[: shape[0] + 1], self.by_row.across[:cells], self.values.new_zeros(cells))
        with _silencing, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # torch calls the layout "beta"
            return torch.sparse_csr_tensor(*lists, shape, device=self.values.device, check_invariants=False)


Counts = DenseCounts | SparseCounts


def as_counts(matrix: Tensor) -> Counts:
    """``matrix`` (rows, columns) in the form whose products are the quicker.

    >>> type(as_counts(torch.eye(2))).__name__, type(as_counts(torch.eye(10))).__name__
    ('DenseCounts', 'SparseCounts')
    """
    cells = int(matrix.count_nonzero())
    sparse = 0 < cells < min(tuned(matrix.device, **SPARSE_BELOW) * matrix.numel(), torch.iinfo(torch.int32).max)
    return SparseCounts(matrix) if sparse else DenseCounts(matrix)


def _starts(line: Tensor, lines: int) -> Tensor:
    return torch.searchsorted(line, torch.arange(lines + 1, device=line.device), out_int32=True)


def _weighted_sums(lists: _Lists, lines: int, weights: Tensor, table: Tensor) -> Tensor:
    """For each line, its cells' ``weights`` times their rows of ``table``: twice as quick as a sparse matmul."""
    fits = len(table)
    sums = embedding_bag(
        lists.across[: len(weights)],
        table.flatten(0, 1).contiguous(),
        lists.starts[: fits * lines + 1],
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
    return sums.view(fits, lines, -1)
