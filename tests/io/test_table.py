import gzip

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError
from hcs_torch.io.reader import sheets, text
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_pairs, read_table
from hcs_torch.io.write import write_pieces, write_table
from hcs_torch.ledger import Ledger

GENES = ["NA", "007", "1E5", "a, b", "x;y", "Müller"] * 5
CLEAN = pd.DataFrame({"gene": GENES, "Area [µm²]": np.arange(30) * 250.25 - 3, "count": [1, 2, np.nan] * 10})


def csv(sep=",", **options):
    return CLEAN.to_csv(sep=sep, index=False, **options)


def lines(edit):
    return "\n".join(edit(csv().splitlines())) + "\n"


VARIANTS = {
    "clean": csv().encode(),
    "tabs": csv("\t").encode(),
    "pipes": csv("|").encode(),
    "semicolons and decimal commas": csv(";", decimal=",").encode(),
    "tabs and decimal commas": csv("\t", decimal=",").encode(),
    "quoted decimal commas": csv(decimal=",").encode(),
    "thousands": csv("\t", float_format="{:,.2f}".format).encode(),
    "spaces and quotes": csv(" ", quoting=2).encode(),
    "UTF-8 mark": csv().encode("utf-8-sig"),
    "UTF-16": csv("\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + csv()).encode("utf-16-be"),
    "Windows-1252": csv().encode("cp1252"),
    "CR": csv(lineterminator="\r").encode(),
    "gzip": gzip.compress(csv().encode()),
    "no last line end": csv().rstrip().encode(),
    "titles": ("Screen 7, March\nOperator:,X\n\n" + csv()).encode(),
    "Excel's separator line": ("sep=;\n" + csv(";")).encode(),
    "comments": lines(lambda rows: ["# made by, a, script", *rows[:20], "# half way", *rows[20:]]).encode(),
    "empty rows": lines(lambda rows: ["", ",,", *rows[:9], "", ",,", *rows[9:], ",,", ""]).encode(),
    "empty columns": lines(lambda rows: [f",{row},," for row in rows]).encode(),
    "separators after rows": lines(lambda rows: [rows[0], *(row + "," for row in rows[1:])]).encode(),
    "short rows": lines(lambda rows: [row.rstrip(",") for row in rows]).encode(),
    "repeated header": lines(lambda rows: [*rows[:20], rows[0], *rows[20:]]).encode(),
    "two files with marks, joined": lines(lambda rows: [*rows[:20], "\ufeff" + rows[0], *rows[20:]]).encode(
        "utf-8-sig"
    ),
    "padding": csv("\t").replace("\t", " \t ").encode(),
    "markers": csv(na_rep="#DIV/0!").encode(),
}


@pytest.fixture(params=["whole", "in blocks"])
def read(request, tmp_path, monkeypatch):
    """Small files lie whole in the head, so also read them as a large one is: block by block."""
    if request.param == "in blocks":
        monkeypatch.setattr(sheets, "HEAD_BYTES", 120)
        monkeypatch.setattr(text, "BLOCK_BYTES", 400)

    def read(content, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(
            read_sheets(path)[0], Ledger(), is_text=lambda name: name in ("gene", "column 1"), **options
        ).frame

    return read


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame.reset_index(drop=True), CLEAN, check_dtype=False, check_column_type=False)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_users_save_it_gives_the_clean_table(read, variant):
    assert_clean(read(VARIANTS[variant]))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_workbooks_and_parquet(read, tmp_path, name):
    CLEAN.to_parquet(tmp_path / name) if "parquet" in name else CLEAN.to_excel(tmp_path / name, index=False, startrow=2)
    assert_clean(read((tmp_path / name).read_bytes()))


@pytest.mark.parametrize("rows", [3, 40])
def test_titles_with_commas_do_not_make_decimal_commas_separators(read, rows):
    frame = read("Screen 7, March\nMarch 3, 2021\nSmith, J.\ngene;x;y;z\n" + "a;1,5;2,5;3\n" * rows)
    assert frame.to_numpy().tolist() == [["a", 1.5, 2.5, 3]] * rows


def test_rs_short_header(read):
    assert_clean(read(csv("\t", na_rep="NA").removeprefix("gene\t")).rename(columns={"column 1": "gene"}))


def test_an_accent_far_down_settles_the_encoding(read):
    assert read(("gene,x\n" + "plain,1\n" * 9000 + "é,2\n").encode("cp1252"))["gene"].iloc[-1] == "é"


def test_a_lone_minus_sign_is_utf_8(read):
    assert read("gene,x\na,\u22120.75\nb,1.5\n")["x"].tolist() == [-0.75, 1.5]


def test_stray_text_is_kept_with_its_row(read):
    frame = read("gene;x\n" + "a;1,5\n" * 90 + "\nb;OVER\n" + "c;2,5\n" * 90)
    assert frame.loc[[91, 93, 183], "x"].tolist() == [1.5, "OVER", 2.5]


@pytest.mark.parametrize(
    ("separator", "cells"), [(";", ["1,234"]), ("\t", ["1,234", "0,5"]), (",", ['"1,234"', '"0,5"'])]
)
def test_a_decimal_mark_far_down_counts(read, separator, cells):
    rows = [("gene", "x"), *[("7.5", "1")] * 200, *(("b", cell) for cell in cells)]
    assert read("".join(separator.join(row) + "\n" for row in rows))["x"].iloc[200] == 1.234


@pytest.mark.parametrize("marks", [",.", ".,"])
def test_with_both_marks_in_a_column_none_sets_off_thousands(read, marks):
    with pytest.raises(InputError, match=r"2.125.*column x.*use one decimal mark"):
        read("gene;x\n" + f"a;0{marks[0]}5\n" * 30 + f"b;1{marks[1]}5\nc;2{marks[1]}125\n")


def test_a_sparse_table_may_pack_well(tmp_path):
    row = b"G" + b",0" * 20 + b"," + b"0" * 4000 + b"\n"
    header = b"gene," + b",".join(b"s%d" % number for number in range(21)) + b"\n"
    (tmp_path / "t.gz").write_bytes(gzip.compress(header) + gzip.compress(row * 1000) * 17)
    assert len(read_table(read_sheets(tmp_path / "t.gz")[0], Ledger()).frame) == 17_000


def test_line_ends_inside_quotes(read):
    assert read("gene,x\n" + '"a\nb",1\n' * 90)["gene"].tolist() == ["a\nb"] * 90


def test_a_mark_that_reads_both_ways_is_asked_about(read):
    with pytest.raises(InputError, match=r"'1,234'.*decimal=point"):
        read("gene\tx\na\t1,234\nb\t987\n")
    assert [read("gene\tx\na\t1,234\n", decimal=mark)["x"].item() for mark in ("point", "comma")] == [1234, 1.234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"gene,x\n", "no rows"),
        (b"gene,x,x\na,1,2\n", "two columns named 'x'"),
        (b"gene,x\n" + b"a,1\n" * 80 + b"b,2,3\n", "row 82, has more cells"),
        (b'gene,x\na,1\n"b,2\nc,3\n', "unclosed quotation mark"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(csv().encode())[:-20], "damaged gzip"),
        (b"PK\x03\x04 cut", "not a readable workbook"),
        (b"PAR1 cut", "not readable Parquet"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_formulas_are_written_as_text_and_read_back(read, tmp_path):
    names = ["=1+1", "-x", "@a", "+b", "'=c", "'d", "e"]
    write_table(pd.DataFrame({"gene": names, "=f": -1.5}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["gene"].tolist() == ["'=1+1", "'-x", "'@a", "'+b", "''=c", "'d", "e"]
    assert written["'=f"].tolist() == [-1.5] * 7
    assert read((tmp_path / "out.csv").read_bytes()).to_dict("list") == {"gene": names, "=f": [-1.5] * 7}


@pytest.mark.parametrize("rows", [0, 1, 30])
def test_a_table_written_in_slices_is_whole(tmp_path, monkeypatch, rows):
    monkeypatch.setattr("hcs_torch.io.write.SLICE_CELLS", 6)
    monkeypatch.setattr("hcs_torch.io.write.FEWEST_SLICE_ROWS", 1)
    write_table(CLEAN[:rows], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["Area [µm²]"].tolist() == CLEAN["Area [µm²]"][:rows].tolist()


def test_pieces_are_written_as_the_whole_table_is(tmp_path):
    write_pieces((CLEAN[:0], CLEAN[:7], CLEAN[7:7], CLEAN[7:]), tmp_path / "pieces.csv")
    write_table(CLEAN, tmp_path / "whole.csv")
    assert (tmp_path / "pieces.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_every_kind_of_column_has_its_spelling(tmp_path):
    columns = {"text": ['a "b"', None], "kind": pd.Categorical(["-x", None]), "level": pd.Categorical([3, None])}
    columns |= {"hit": [True, False], "n": pd.array([1, None]), "x": np.float32([0.1, np.nan]), "y": [np.inf, 1e-30]}
    write_table(pd.DataFrame(columns | {"none": None}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        '"text","kind","level","hit","n","x","y","none"',
        '"a ""b""","\'-x",3,true,1,0.1,inf,',
        ",,,false,,,1e-30,",
    ]


def test_decimal_comma_leaves_a_workbooks_numbers_alone(read, tmp_path):
    pd.DataFrame({"gene": ["a"], "x": [1.234]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read((tmp_path / "t.xlsx").read_bytes(), decimal="comma")["x"].item() == 1.234


def test_quotes_after_a_space(read):
    assert set(read("x, gene\n" + '1, "a"\n' * 90)["gene"]) == {"a"}


@pytest.mark.parametrize("wide", [2, 1000])
@pytest.mark.parametrize("threads", [1, 5])
def test_threads_and_blocks_change_nothing(read, tmp_path, monkeypatch, wide, threads):
    monkeypatch.setattr("pyarrow.cpu_count", lambda: threads)
    monkeypatch.setattr("hcs_torch.tables.threads.SHARE_CELLS", 50)
    monkeypatch.setattr("hcs_torch.io.write.SLICE_CELLS", 50)
    monkeypatch.setattr("hcs_torch.io.write.FEWEST_SLICE_ROWS", 1)
    monkeypatch.setattr("hcs_torch.io.reader.wide.WIDE", wide)
    values = np.random.default_rng(0).normal(size=(120, 5)) * 10.0 ** np.arange(-8, 12, 4)
    table = pd.DataFrame(np.where(values % 1 < 0.2, np.nan, values)).add_prefix("s")
    table.insert(0, "gene", [*GENES[:9], 'say "x"', "two\nlines", "=1+1"] * 10)
    write_table(table, tmp_path / "out.csv")
    found = read((tmp_path / "out.csv").read_bytes())
    assert found.index.tolist() == list(range(2, 122))
    pd.testing.assert_frame_equal(
        found.reset_index(drop=True), table, check_dtype=False, check_column_type=False, check_exact=True
    )


def test_a_map_that_contradicts_itself_is_refused(tmp_path):
    path = tmp_path / "readouts.csv"
    path.write_text("feature,readout\nArea,size\nSpots,damage\nArea,size\n")
    assert read_pairs([path], ("feature", "readout"), Ledger()) == {"Area": "size", "Spots": "damage"}
    path.write_text(path.read_text() + "Spots,size\n")
    with pytest.raises(InputError, match=r"gives 'Spots' two readouts \('damage', 'size'\)"):
        read_pairs([path], ("feature", "readout"), Ledger())
