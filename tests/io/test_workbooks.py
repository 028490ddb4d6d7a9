"""Workbooks and zip archives as they come."""

import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from hcs_torch import InputError
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.matrix import read_matrix
from hcs_torch.io.plates.layout import read_layout
from hcs_torch.io.plates.wells import read_wells
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from tests.io.samples import workbook, zipped

ROWS = [["gene", "s0", "s1"], ["A", 1.5, 2], ["B", 2.5, 3]]
CSV = "gene,s0,s1\nA,1.5,2\nB,2.5,3\n"


@pytest.fixture
def saved(tmp_path):
    def saved(rows, edit=lambda sheet: None, replace=()):
        book = openpyxl.load_workbook(io.BytesIO(workbook(rows)))
        edit(book.active)
        book.save(stream := io.BytesIO())
        with zipfile.ZipFile(stream) as archive:
            members = {name: archive.read(name).replace(b"<v />", b"<v></v>") for name in archive.namelist()}
        for old, new in replace:
            assert any(old in content for content in members.values())
            members = {name: content.replace(old, new) for name, content in members.items()}
        (tmp_path / "t.xlsx").write_bytes(zipped(members))
        return tmp_path / "t.xlsx"

    return saved


def values(path):
    return read_matrix(path, Ledger()).values.to_numpy().tolist()


@pytest.mark.parametrize(("column", "row"), [("CQ", 1048576), ("XFD", 300), ("C", 1048576)])
def test_a_stray_cell_is_named_before_the_sheet_is_loaded(saved, column, row):
    with pytest.raises(InputError, match=f"stray cell.*column {column} and row {row}"):
        read_sheets(saved(ROWS, lambda sheet: sheet.__setitem__(f"{column}{row}", "x")))


def test_a_sparse_table_has_no_stray_cell(saved, monkeypatch):
    monkeypatch.setattr("hcs_torch.io.limits.MOST_EMPTY_CELLS", 100)
    (sheet,) = read_sheets(saved([[*[None] * at, 1] for at in range(30)]))
    assert [row.index("1") for row in sheet.head] == [*range(30)]


def test_a_far_cell_that_only_has_a_style_is_none(saved):
    path = saved(ROWS, lambda sheet: setattr(sheet["CQ1048576"], "number_format", "0.00"))
    assert values(path) == [[1.5, 2], [2.5, 3]]


@pytest.mark.parametrize("stored", [b"<v></v>", b"<v/>", b"", b"<v>0</v>"])
def test_formulas_that_were_never_computed_are_refused(saved, stored):
    with pytest.raises(InputError, match="never computed, such as C4"):
        read_sheets(saved([*ROWS, ["C", 3.5, "=B4*2"]], replace=[(b"<v></v>", stored)]))


@pytest.mark.parametrize(
    ("replace", "expected"),
    [
        ([(b"<v></v>", b"<v>7</v>")], "7"),
        ([(b"<v></v>", b"<v>0</v>"), (b'fullCalcOnLoad="1"', b"")], "0"),
        ([(b'<c r="C4"', b'<c r="C4" t="str"')], ""),
    ],
)
def test_a_computed_formula_gives_its_result(saved, replace, expected):
    (sheet,) = read_sheets(saved([*ROWS, ["C", 3.5, "=B4*2"]], replace=replace))
    assert sheet.head[3] == ["C", "3.5", expected]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_passed_over_and_listed(saved, state):
    def add_scratch(sheet):
        scratch = sheet.parent.create_sheet("scratch")
        scratch.sheet_state = state
        for row in [*ROWS * 3, ["=1+1"]]:
            scratch.append(row)

    path, ledger = saved(ROWS, add_scratch), Ledger()
    assert read_matrix(path, ledger).values.shape == (2, 2)
    assert [(entry.reason, entry.items) for entry in ledger.left_out] == [
        ("hidden in its workbook", [f"{path} (sheet scratch)"])
    ]


def merging(*ranges):
    return lambda sheet: [sheet.merge_cells(cells) for cells in ranges]


def test_a_merged_label_holds_for_all_its_wells(saved):
    rows = [["Map of 3 May"], ["gene", 1, 2, 3, 4], ["A", "TP53", None, "ATM"], ["B", "MYC"], ["C", None, "NF1"]]
    layout = read_layout([saved(rows, merging("A1:E1", "B3:C3", "D3:E4", "B4:B5"))], {}, Ledger())
    assert layout.groupby("gene")["well"].agg(sorted).to_dict() == {
        "ATM": ["r1c3", "r1c4", "r2c3", "r2c4"],
        "MYC": ["r2c1", "r3c1"],
        "NF1": ["r3c2"],
        "TP53": ["r1c1", "r1c2"],
    }


def test_a_merged_name_holds_for_its_rows_and_a_measurement_for_one(saved):
    rows = [["Screen 7"], ["plate", "well", "gene", "area"], ["P1", "A01", "TP53", 1.5], [None, "A02"]]
    path = saved([*rows, [None, "A03", "ATM", 2.5]], merging("A1:D1", "A3:A5", "C3:C4", "D3:D4"))
    wells = read_wells([path], {}, Ledger())
    assert wells[["plate", "gene"]].to_numpy().tolist() == [["P1", "TP53"], ["P1", "TP53"], ["P1", "ATM"]]
    assert wells["area"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    "content", [CSV, CSV.encode("utf-16"), workbook(ROWS), pd.read_csv(io.StringIO(CSV)).to_parquet()], ids=range(4)
)
@pytest.mark.parametrize("beside", [{}, {"__MACOSX/._t.csv": b"\0", "README.txt": "About\n", "paper.pdf": b"%PDF\0"}])
def test_a_zipped_table_of_any_format(tmp_path, content, beside):
    (tmp_path / "t.zip").write_bytes(zipped({"download/t.txt": content, **beside}))
    ledger = Ledger()
    assert read_matrix(tmp_path / "t.zip", ledger).values.to_numpy().tolist() == [[1.5, 2], [2.5, 3]]
    assert sum(len(entry.items) for entry in ledger.left_out) == (2 if beside else 0)


def test_the_tables_of_an_archive_are_its_sheets(tmp_path):
    (tmp_path / "t.zip").write_bytes(zipped({"sets.gmt": "one\tan, example\tA\tB\n", "hits.txt": "C\nD\n"}))
    assert read_gene_sets([tmp_path / "t.zip"], Ledger()) == {"hits": ["C", "D"], "one": ["A", "B"]}
    (tmp_path / "t.zip").write_bytes(zipped({f"P{n}/wells.csv": f"well,area\nA01,{n}\n" for n in (1, 2)}))
    assert read_wells([tmp_path / "t.zip"], {}, Ledger())[["plate", "area"]].nunique().tolist() == [2, 2]
    with pytest.raises(InputError, match="several tables"):
        values(tmp_path / "t.zip")


def test_a_damaged_archive_says_so(tmp_path):
    whole = zipped({"t.csv": CSV * 50})
    (tmp_path / "t.zip").write_bytes(whole[:45] + b"\xff" * 8 + whole[53:])
    with pytest.raises(InputError, match="damaged zip"):
        read_table(read_sheets(tmp_path / "t.zip")[0], Ledger())
