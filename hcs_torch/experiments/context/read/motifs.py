"""Position-specific matrices, and proteins in FASTA."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.motifs import RESIDUES
from hcs_torch.io.files import stem
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.text import text_blocks
from hcs_torch.ledger import Ledger
from hcs_torch.tables.values import parse_numbers

FARTHEST = 50  # positions from the site
NUCLEOTIDES = frozenset("ACGTUN")
_POSITION = re.compile(r"[-+−]?\d+(\.0)?")
_GENE = re.compile(r"\b(?:GN=|gene_symbol:)(\S+)")  # UniProt's, and Ensembl's
_NO_RESIDUE = re.compile(r";.*|[\d\s]+")  # comments, and the numbers and gaps of a printed sequence


def read_matrices(paths: Sequence[Path], ledger: Ledger) -> dict[str, pd.DataFrame]:
    """A matrix for each file, by the file's name: a row a position and a column a residue."""
    matrices = {}
    for path in paths:
        if stem(path) in matrices:
            raise InputError(f"motifs has two files for {stem(path)}; keep one for each kinase")
        if (matrix := _read_matrix(path, ledger)) is None:
            ledger.leave_out("file", "is no matrix of residues", [path])
        else:
            matrices[stem(path)] = matrix
    if not matrices:
        raise InputError(f"{some(paths)} is no motif; give a row a position, such as -5 to 4, and a column a residue")
    return matrices


def _read_matrix(path: Path, ledger: Ledger) -> pd.DataFrame | None:
    """None for a file of something else, which has no row or column of residues."""
    cells = _grid([list(row) for row in read_sheets(path, ledger)[0].all_rows() if sum(map(bool, row)) > 1])
    for grid in (cells, cells.T):
        for at, row in enumerate(grid.tolist()):
            if len({cell.upper() for cell in row} & set(RESIDUES)) > len(RESIDUES) // 2:
                return _matrix(row, grid[at + 1 :], path)
    return None


def _grid(rows: list[list[str]]) -> np.ndarray:
    """``rows`` of one length. A header that lacks one cell lacks its first, as R writes it."""
    width = max(map(len, rows), default=0)
    header = next((row for row in rows if len(row) >= width - 1), [])
    header[:0] = [""] * (width - len(header))
    return np.array([row + [""] * (width - len(row)) for row in rows], dtype=object)


def _matrix(header: list[str], rows: np.ndarray, path: Path) -> pd.DataFrame:
    rows = rows[(rows != "").any(axis=1)]
    column, positions = _positions(rows, path)
    residues = _residue_columns(header)
    if column in residues:
        raise InputError(f"motif {path} has no column of positions; give each row its own, such as -3")
    cells = [cell.replace(",", ".") for cell in rows[:, list(residues)].ravel()]
    values = parse_numbers(cells)[0]
    if not np.isfinite(values).all():
        cell = cells[np.isfinite(values).argmin()]
        raise InputError(f"motif {path} has {repr(cell) if cell else 'an empty cell'}; give finite numbers")
    matrix = pd.DataFrame(values.reshape(len(rows), -1), positions, list(residues.values()))
    if matrix.index.has_duplicates or matrix.columns.has_duplicates:
        raise InputError(f"motif {path} has a position or a residue twice; keep one")
    return matrix


def _positions(rows: np.ndarray, path: Path) -> tuple[int, np.ndarray]:
    """The first column of whole numbers, and those numbers."""
    whole = [at for at, cells in enumerate(rows.T) if len(cells) and all(map(_POSITION.fullmatch, cells))]
    if not whole:
        raise InputError(f"motif {path} needs a position, such as -3, in each row")
    positions = parse_numbers(rows[:, whole[0]].tolist())[0].astype(int)
    if positions.min() >= 0 or np.abs(positions).max() > FARTHEST:
        raise InputError(f"motif {path} has the positions {some(positions)}; count them from the site, as -5 to 4")
    return whole[0], positions


def _residue_columns(header: list[str]) -> dict[int, str]:
    """The residue of each column that has one. The few in the other letter case are phosphorylated, and not used."""
    cases = [
        {at: cell.upper() for at, cell in enumerate(header) if cell in set(letters)}
        for letters in (RESIDUES, RESIDUES.lower())
    ]
    return max(cases, key=len)


def read_proteins(paths: Sequence[Path], ledger: Ledger) -> pd.DataFrame:
    """Gene, protein and sequence. The protein is a header's first word, and so is the gene unless that is named."""
    rows = []
    for path in paths:
        before, *entries = re.split(r"\n[ \t]*>", "\n" + b"".join(text_blocks(path)).decode())
        if not entries:
            raise InputError(f"{path} is no FASTA; start each protein with a line such as '>TP53'")
        if unnamed := _NO_RESIDUE.sub("", before):
            ledger.leave_out("text", "stands before the first '>' of the FASTA", [f"{path}: {unnamed[:40]}"])
        for header, _, lines in (entry.partition("\n") for entry in entries):
            word, gene = [*header.split(), ""][0], _GENE.search(header)
            rows.append((gene[1] if gene else word, word, _NO_RESIDUE.sub("", lines).upper()))
    proteins = pd.DataFrame(rows, columns=["gene", "protein", "sequence"], dtype=object)
    usable = (proteins["gene"] != "") & (proteins["sequence"] != "")
    ledger.leave_out("protein", "has no name or no sequence", proteins["protein"][~usable])
    if not usable.any() or all(len(text) > FARTHEST and set(text) <= NUCLEOTIDES for text in proteins["sequence"]):
        raise InputError(f"{some(paths)} holds no proteins; give amino acids, as in UniProt's FASTA")
    return proteins[usable]
