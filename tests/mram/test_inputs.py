"""One screen, saved in every way that instruments and people save it, gives one result."""

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, mram
from hcs_torch.experiments.mram.simulate import arrayed_screen


def scores(*inputs, **settings):
    return mram(*inputs, draws=100, **settings).scores


@pytest.fixture(scope="module")
def expected(screen):
    return scores(screen.wells, screen.layout)


def left_out(result):
    return {entry.reason: entry.items for entry in result.ledger.left_out}


def placed(table):
    return table.assign(row=table["well"].str[0], column=table["well"].str[1:].astype(int))


def grid(table, name, corner="", sep=","):
    return placed(table).pivot(index="row", columns="column", values=name).to_csv(sep=sep, index_label=corner)


def harmony(plate, table, features, lines):
    table = placed(table).assign(Row=lambda t: t["row"].map(ord) - 64, Plane=1, Timepoint=-1, Analyzed=9)
    table = table[["Row", "column", "Plane", "Timepoint", *features, "Analyzed"]].assign(Compound="", end="")
    header = [*table.columns[:-3], "Number of Analyzed Fields", "Compound", ""]
    preamble = "Database Name\tDB\n" * lines + f"Plate Name\t{plate}\nMeasurement\tMeasurement 1\n\n[Data]\n"
    return (preamble + table.to_csv(sep="\t", index=False, header=header, na_rep="NaN")).replace("\n", "\r\n")


def columbus(plate, table, features, number):
    about = {"ScreenID": 7, "PlateName": plate, "PlateID": 7000 + number, "MeasurementID": number}
    table = placed(table).assign(**about, WellName=lambda t: t["row"] + t["column"].astype(str), Timepoint=1)
    return table[[*about, "WellName", "column", "Timepoint", *features]].to_csv(sep="\t", index=False)


EXPORTS = {
    "a table a plate": lambda plate, table, features, _: table[["well", *features]].to_csv(index=False),
    "headers in another case": lambda plate, table, _, at: table.rename(columns=str.upper if at else str).to_csv(
        index=False
    ),
    "Harmony": harmony,
    "Columbus": columbus,
    "grids named in the corner": lambda plate, table, features, _: "\n".join(
        grid(table, name, name) for name in features
    ),
    "Opera's grids": lambda plate, table, features, _: (
        f"Barcode: \t{plate}\n"
        + "".join(f"Parameter: \t{name}\n{grid(table, name, sep=chr(9))}\n" for name in features)
    ),
    "grids with decimal commas": lambda plate, table, features, _: "".join(
        f"{name}\n{grid(table, name, sep=';').replace('.', ',')}" for name in features
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_folders_of_exports(screen, expected, tmp_path, export):
    for at, (plate, table) in enumerate(screen.wells.groupby("plate")):
        name = f"export{at}" if export in ("Harmony", "Columbus", "Opera's grids") else plate
        (tmp_path / f"{name}.txt").write_bytes(EXPORTS[export](plate, table, list(expected)[1:], at).encode())
    (tmp_path / "README.txt").write_text("Plates of the March run.\n")
    screen.layout.to_csv(tmp_path / "layout.csv", index=False)
    pd.testing.assert_frame_equal(scores(tmp_path, tmp_path / "layout.csv"), expected)


def test_a_workbook_with_a_sheet_a_plate(screen, expected, tmp_path):
    with pd.ExcelWriter(tmp_path / "screen.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        for plate, table in screen.wells.groupby("plate"):
            table.drop(columns="plate").to_excel(book, sheet_name=plate, index=False)
    pd.testing.assert_frame_equal(scores(tmp_path / "screen.xlsx", screen.layout), expected)


def test_one_parquet_table_with_its_own_genes(screen, expected, tmp_path):
    screen.wells.merge(screen.layout).to_parquet(tmp_path / "screen.parquet")
    pd.testing.assert_frame_equal(scores(tmp_path / "screen.parquet"), expected)


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t.assign(well=t["well"].str.replace(r"^(.)0", r"\1", regex=True)),
        lambda t: t.assign(well=" " + t["well"].str.lower() + " ", plate=t["plate"].str.lower()),
        lambda t: placed(t).drop(columns="well"),
        lambda t: t.rename(columns=lambda name: f"Metadata_{name.title()}"),
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: pd.concat([t, t]),
        lambda t: t.drop(columns="reagent"),
        lambda t: t.assign(role=t["role"].map({"negative": "negcon", "positive": "poscon"})),
        lambda t: t.assign(gene=t["gene"].where(t["gene"] != "", t["role"])).drop(columns="role"),
        lambda t: t.replace("", "NA"),
    ],
)
def test_layout_tables(screen, expected, edit):
    pd.testing.assert_frame_equal(scores(screen.wells, edit(screen.layout)), expected)


@pytest.mark.parametrize("one_file", [True, False])
def test_layout_grids_with_semicolons(screen, expected, tmp_path, one_file):
    for plate, table in screen.layout.groupby("plate"):
        with (tmp_path / f"{'all' if one_file else plate}.csv").open("a") as file:
            file.write(
                f"Plate:;{plate}\n" * one_file
                + ";;\n".join(grid(table, name, name, ";") for name in ("gene", "reagent", "role"))
            )
    pd.testing.assert_frame_equal(scores(screen.wells, tmp_path), expected)


def test_one_map_for_all_plates_makes_them_replicates(screen, tmp_path):
    wells, layout = (table[table["plate"].str.startswith("P1")] for table in (screen.wells, screen.layout))
    (tmp_path / "map.csv").write_text(
        grid(layout[:96].assign(gene=lambda t: t["gene"].where(t["gene"] != "", t["role"])), "gene")
    )
    pd.testing.assert_frame_equal(scores(wells, tmp_path / "map.csv"), scores(wells, layout))


def test_cellhts2_files(screen, expected, tmp_path):
    first = screen.layout.query("replicate == 1")
    empty = "".join(f"{row.library_plate}\t{row.well}\tempty\n" for row in first.query("role == 'empty'").itertuples())
    (tmp_path / "conf.txt").write_text(
        "Wells: 96\nPlates: 2\nPlate\tWell\tContent\n*\t*\tsample\n*\t[A,C,E,G]12\tneg\n[1-2]\t[BDFH]12\tpos\n" + empty
    )
    first[["library_plate", "well", "gene", "reagent"]].to_csv(
        tmp_path / "genes.txt", sep="\t", index=False, header=["Plate", "Well", "GeneSymbol", "siRNAID"]
    )
    plates = screen.layout.drop_duplicates("plate").assign(plate=lambda t: t["plate"] + ".TXT")
    plates[["plate", "library_plate", "replicate"]].to_csv(
        tmp_path / "list.txt", sep="\t", index=False, header=["Filename", "Plate", "Replicate"]
    )
    pd.testing.assert_frame_equal(scores(screen.wells, tmp_path), expected)
    (tmp_path / "log.txt").write_text("Plate\tSample\tWell\tFlag\tComment\n1\t2\tB03\tNA\tbubble\n")
    assert set(left_out(mram(screen.wells, tmp_path))["empty"]) - set(
        left_out(mram(screen.wells, screen.layout))["empty"]
    ) == {"P1-2 B03"}


def test_rows_of_1536_wells_in_both_styles():
    screen = arrayed_screen(genes=500, reagents=3, features=1, times=1, replicates=1, plate_size=1536)
    row, column = np.divmod(np.arange(1536), 48)
    in_fours = screen.wells.assign(
        well=[f"{'ABCDEFGH'[r // 4]}{'abcd'[r % 4]}{c + 1}" for r, c in zip(row, column, strict=True)]
    )
    assert screen.layout["well"].iloc[-1] == "AF48"
    pd.testing.assert_frame_equal(
        *(scores(wells, screen.layout, normalize="bscore") for wells in (in_fours, screen.wells))
    )


def test_time_points_on_the_same_or_on_their_own_plates():
    screen = arrayed_screen(genes=56, reagents=3, features=2, times=3, plate_size=96, known=6)
    same = mram(screen.wells, screen.layout)
    apart = screen.wells.merge(screen.layout).assign(plate=lambda t: t["plate"] + "t" + t["time"].astype(str))
    own = mram(apart[[*screen.wells.columns.drop("time")]], apart[[*screen.layout.columns, "time"]])
    assert list(same.scores)[1:4] == ["gH2AX feature 1@0", "gH2AX feature 1@6", "gH2AX feature 1@12"]
    pd.testing.assert_frame_equal(own.scores, same.scores)
    pd.testing.assert_frame_equal(own.controls.drop(columns="plate"), same.controls.drop(columns="plate"))


def test_fields_are_averaged_and_other_repeats_refused(screen, expected):
    features = list(expected)[1:]
    fields = pd.concat(
        [screen.wells.assign(site=at, **{name: screen.wells[name] * at for name in features}) for at in (1, 3)]
    )
    pd.testing.assert_frame_equal(scores(fields, screen.layout), expected)
    with pytest.raises(InputError, match="several rows for well P1-1 A01"):
        mram(fields.drop(columns="site"), screen.layout)


def test_totals_and_spreadsheet_numbers(screen, expected):
    wells = placed(screen.wells).drop(columns="well").assign(column=lambda t: t["column"].map("{:.2E}".format))
    total = wells.select_dtypes(float).sum().to_frame().T.assign(row="Total")
    result = mram(pd.concat([wells, total]), screen.layout, draws=100)
    pd.testing.assert_frame_equal(result.scores, expected)
    assert len(left_out(result)["names no well (input)"]) == 1
    with pytest.raises(InputError, match="on no plate: 'A99'"):
        mram(screen.wells.replace("A01", "A99"), screen.layout)


def test_a_grid_is_never_passed_over(screen, tmp_path):
    first, second = (grid(screen.wells[:96], name, name) for name in screen.wells.columns[3:5])
    (tmp_path / "gap.csv").write_text(first.replace("\nD,", "\n,,\nD,") + second.replace(",7,", ",,", 1))
    assert mram(tmp_path / "gap.csv").wells.iloc[:, 6:].count().tolist() == [96, 96]
    (tmp_path / "bare.csv").write_text(first + "second\n" + second.split("\n", 1)[1])
    with pytest.raises(InputError, match="columns are not numbered"):
        mram(tmp_path / "bare.csv")


def test_named_columns_and_controls(screen, expected):
    layout = screen.layout.assign(
        gene=lambda t: t["gene"].where(t["gene"] != "", t["role"].map({"negative": "lacZ", "positive": "PLK1"}))
    )
    layout = layout.drop(columns="role").rename(columns={"gene": "What", "plate": "Dish"})
    settings = {
        "columns": {"gene": "what", "plate": "Dish"},
        "negative_controls": "lac*",
        "positive_controls": ["PLK1"],
    }
    pd.testing.assert_frame_equal(scores(screen.wells, layout, **settings), expected)


def test_a_gene_called_na_is_a_gene(screen):
    assert "NA" in scores(screen.wells, screen.layout.replace("GENE01", "NA"))["gene"].tolist()


def test_whatever_is_left_out_is_listed(screen):
    wells = screen.wells.assign(flat=1.0, PlateID=range(384), remark="ok").astype({"DNA feature 1": object})
    wells.loc[3, "DNA feature 1"] = "OVER"
    wells.loc[wells["plate"] == "P2-1", "pHH3 feature 1"] = 5.0
    layout = screen.layout.drop(index=0)
    layout.loc[1, "gene"] = ""
    result = mram(wells.drop(index=2), layout)
    found = left_out(result)
    assert len(found.pop("empty")) == 16
    assert found == {
        "not in the layout": ["P1-1 A01"],
        "a sample without a gene": ["P1-1 A02"],
        "in the layout but not measured": ["P1-1 A03"],
        "not a measurement": ["remark"],
        "text in place of a number": ["DNA feature 1, P1-1 A04: OVER"],
        "no spread (MAD 0), or too few reference wells": ["pHH3 feature 1, P2-1"],
        "no values, or no spread (MAD 0) on any plate": ["flat"],
    }
    assert result.wells.iloc[:, 6:].abs().max(axis=None) < 100


def test_a_garbled_number_is_an_error(screen):
    wells = screen.wells.astype({"DNA feature 1": object})
    wells.loc[3, "DNA feature 1"] = "1.2.3"
    with pytest.raises(InputError, match=r"'1\.2\.3' in well P1-1 A04"):
        mram(wells, screen.layout)


def test_the_callers_tables_are_not_changed(screen):
    wells, layout = screen.wells.copy(), screen.layout.copy()
    mram(wells, layout, screen.training, normalize="none")
    pd.testing.assert_frame_equal(wells, screen.wells)
    pd.testing.assert_frame_equal(layout, screen.layout)
