"""Every reader gives the clean file's result for the file as people, Windows and spreadsheets save it."""

import csv
import gzip

import pytest

from hcs_torch import InputError
from tests.io.samples import READERS, result, save, text, workbook, zipped


def with_header(rows, at, change):
    return [[change(x) if isinstance(x, str) else x for x in row] if n == at else row for n, row in enumerate(rows)]


def padded(rows):
    return [[*row, *[""] * (max(map(len, rows)) - len(row))] for row in rows]


TITLES = [["Screen of 3 May"], ["Exported by the core facility"], []]

# Each takes the rows and the place of their header, and gives the file.
VARIANTS = {
    "commas": lambda rows, at: text(rows),
    "bars": lambda rows, at: text(rows, "|"),
    "semicolons and decimal commas": lambda rows, at: text(rows, ";", ","),
    "tabs and decimal commas": lambda rows, at: text(rows, "\t", ","),
    "all quoted": lambda rows, at: text(rows, quoting=csv.QUOTE_ALL),
    "UTF-8 mark": lambda rows, at: text(rows, "\t").encode("utf-8-sig"),
    "UTF-16": lambda rows, at: text(rows, "\t", end="\r\n").encode("utf-16"),
    "Windows-1252": lambda rows, at: text(rows, "\t", end="\r\n").encode("cp1252"),
    "CR": lambda rows, at: text(rows, "\t", end="\r"),
    "no last line end": lambda rows, at: text(rows, "\t").rstrip("\n"),
    "titles": lambda rows, at: text([*TITLES, *rows], "\t"),
    "titles from a spreadsheet": lambda rows, at: text(padded([*TITLES, *rows])),
    "empty rows": lambda rows, at: text(padded([[], *rows[:2], [], *rows[2:], [], []]), "\t") + "\n",
    "empty columns": lambda rows, at: text([["", *row, "", ""] for row in padded(rows)], "\t"),
    "upper case": lambda rows, at: text(with_header(rows, at, str.upper), "\t"),
    "lower case": lambda rows, at: text(with_header(rows, at, str.lower), "\t"),
    "stray spaces": lambda rows, at: text([[f" {cell} " for cell in row] for row in rows], "\t"),
    "workbook": lambda rows, at: workbook(rows),
    "workbook with a margin": lambda rows, at: workbook([["", *row] for row in [*TITLES, *rows]]),
    "zip": lambda rows, at: zipped({"download": text(rows, "\t")}),
    "gzip": lambda rows, at: gzip.compress(text(rows, "\t").encode()),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_variant_gives_the_clean_result(reader, tmp_path):
    clean = result(reader, save(reader, tmp_path / "clean"))
    assert clean
    for name, variant in VARIANTS.items():
        folder = save(reader, tmp_path / f"{name}, [copy] (2)", variant, ".gz" * (name == "gzip"))
        assert result(reader, folder) == clean, name


def test_a_plate_with_a_word_in_its_only_measurement_is_kept(tmp_path):
    for plate, last in (("P1", 2.5), ("P2", "OVER")):
        (tmp_path / f"{plate}.csv").write_text(text([["well", "area"], ["A01", 1.5], ["A02", last]]))
    assert result("plates", tmp_path)["area"] == [1.5, 2.5, 1.5, "OVER"]


@pytest.mark.parametrize("cell", ["(1.5)", "1.5-"])
def test_a_bookkeepers_minus_is_no_gap(tmp_path, cell):
    (tmp_path / "t.csv").write_text(text([["gene", "s0"], ["A", 1.5], ["B", cell], ["C", 2.5]]))
    with pytest.raises(InputError, match="negative numbers"):
        result("matrix", tmp_path)


@pytest.mark.parametrize(
    ("separator", "note"), [("\t", "Binds a, b, c, d, e; the 5' end; f; g; h"), (",", "a|b|c|d|e")]
)
def test_prose_in_a_column_does_not_set_the_separator(tmp_path, separator, note):
    """STRING's protein.info has a paragraph on each protein."""
    header = ["#string_protein_id", "preferred_name", "protein_size", "annotation"]
    rows = [[f"9606.ENSP{number}", f"G{number}", 100, note * (1 + number % 3)] for number in range(30)]
    (tmp_path / "t.txt").write_text(text([header, *rows], separator))
    assert result("aliases", tmp_path)["t"]["preferredname"] == [row[1] for row in rows]


def test_a_code_fence_is_no_row(tmp_path):
    fenced = save("ranking", tmp_path / "fenced", lambda rows, at: f"```csv\n{text(rows)}```\n")
    assert result("ranking", fenced) == result("ranking", save("ranking", tmp_path / "clean"))
