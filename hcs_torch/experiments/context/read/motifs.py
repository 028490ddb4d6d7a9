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
    cells = pd.DataFrame([row for row in read_sheets(path, ledger)[0].all_rows() if sum(map(bool, row)) > 1]).fillna("")
    for grid in (cells, cells.T):
        rows = [[*filter(None, row)] for row in grid.to_numpy().tolist()]
        for at, row in enumerate(rows):
            if len({cell.upper() for cell in row} & set(RESIDUES)) > len(RESIDUES) // 2:
                return _matrix(row, [*filter(None, rows[at + 1 :])], path)
    return None


def _matrix(header: list[str], rows: list[list[str]], path: Path) -> pd.DataFrame:
    widths = {len(row) - 1 for row in rows}
    if widths not in ({len(header)}, {len(header) - 1}) or not all(_POSITION.fullmatch(row[0]) for row in rows):
        raise InputError(f"motif {path} needs its position, such as -3, and a value for every residue in each row")
    cells = [cell.replace(",", ".") for row in rows for cell in row]
    values = parse_numbers(cells)[0].reshape(len(rows), -1)
    if not np.isfinite(values).all():
        raise InputError(f"motif {path} has {cells[np.isfinite(values).argmin()]!r}; give finite numbers")
    residues = header[-widths.pop() :]
    if not set(residues) & set(RESIDUES):  # beside capitals, small letters are phosphorylated residues
        residues = [residue.upper() for residue in residues]
    matrix = pd.DataFrame(values[:, 1:], values[:, 0].astype(int), residues)
    if matrix.index.has_duplicates or matrix.columns.has_duplicates:
        raise InputError(f"motif {path} has a position or a residue twice; keep one")
    if not -FARTHEST <= matrix.index.min() < 0 or matrix.index.max() > FARTHEST:
        raise InputError(f"motif {path} has the positions {some(matrix.index)}; count them from the site, as -5 to 4")
    return matrix


def read_proteins(paths: Sequence[Path], ledger: Ledger) -> pd.DataFrame:
    """Gene, protein and sequence. The protein is a header's first word, and so is the gene unless that is named."""
    rows = []
    for path in paths:
        _, *entries = re.split(r"\n[ \t]*>", "\n" + b"".join(text_blocks(path)).decode())
        if not entries:
            raise InputError(f"{path} is no FASTA; start each protein with a line such as '>TP53'")
        for header, _, lines in (entry.partition("\n") for entry in entries):
            word, gene = [*header.split(), ""][0], _GENE.search(header)
            rows.append((gene[1] if gene else word, word, _NO_RESIDUE.sub("", lines).upper()))
    proteins = pd.DataFrame(rows, columns=["gene", "protein", "sequence"], dtype=object)
    usable = (proteins["gene"] != "") & (proteins["sequence"] != "")
    ledger.leave_out("protein", "has no name or no sequence", proteins["protein"][~usable])
    if not usable.any() or all(len(text) > FARTHEST and set(text) <= NUCLEOTIDES for text in proteins["sequence"]):
        raise InputError(f"{some(paths)} holds no proteins; give amino acids, as in UniProt's FASTA")
    return proteins[usable]
