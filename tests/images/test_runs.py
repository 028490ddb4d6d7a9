import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, images, mram, phenotypes
from hcs_torch.experiments.images import parts as images_parts
from hcs_torch.experiments.images.simulate import imaged_plate
from hcs_torch.io.files import find_files
from hcs_torch.io.image_runs import own_tables
from hcs_torch.io.vignettes import read_vignettes
from tests.gpu.emulator import EmulatedGpu


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    truth = imaged_plate(folder / "in", wells=24, side=160)
    truth.layout.assign(dose_step=range(24)).to_csv(folder / "layout.csv", index=False)
    settings = {"input": folder / "in", "layout": folder / "layout.csv", "device": "cpu", "progress": False}
    return truth, settings, folder / "out", images(**settings, out=folder / "out", save_masks=True)


def test_tables_masks_and_vignettes(whole):
    truth, _, out, result = whole
    assert list(result.cells)[:6] == ["plate", "well", "field", "cell", "x", "y"]
    assert len(result.cells) == len(truth.cells) == result.wells["cells"].sum()
    assert all((out / mask).is_file() for mask in pd.read_csv(out / "fields.csv")["mask"])
    first = result.cells.query("well == 'A01' and not on_border")["nucleus_area"]
    summary = result.wells.loc[0, [f"nucleus_area_{kind}" for kind in ("mean", "sd", "median")]]
    assert summary.tolist() == pytest.approx([first.mean(), first.std(), first.median()], rel=1e-5)
    found, lacking = read_vignettes(out, result.cells[:2].assign(cell=[1, 999]))
    assert found.startswith("data:image/png")
    assert lacking is None


def test_a_clean_plate_passes_its_checks_but_for_its_few_cells(whole):
    statuses = {check.name: check.status for check in whole[3].ledger.checks}
    assert statuses == {
        "Fields read": "pass",
        "Flagged fields": "pass",
        "Cells in a well": "warn",
        "Nuclear size": "pass",
        "Nuclear contrast": "pass",
    }


def test_thresholds_and_illumination_follow_their_keys(whole):
    settings = whole[1] | {"input": whole[0].files[:24], "layout": whole[0].layout.drop(columns="role")}
    gene = next(gene for gene in whole[0].layout["gene"][:12] if gene != "scrambled")
    plain = images(**settings, illumination=False, positive={"Golgi": 1e4})
    chosen = images(**settings, illumination=False, negative_controls=[gene])
    assert (plain.plates["corrected"].any(), plain.cells["Golgi_positive"].any()) == (False, False)
    assert plain.plates["positive_threshold"][1] == 1e4
    assert chosen.plates["object_threshold"][1] != plain.plates["object_threshold"][1]


def test_a_golgi_beside_the_nucleus_is_no_focus_in_it(whole):
    assert whole[3].cells["Golgi_foci_count"].mean() < 0.05


def test_illumination_is_evened(whole):
    cells = whole[3].cells
    assert abs(cells["nucleus_intensity_mean"].corr(np.hypot(cells["x"] - 80, cells["y"] - 80))) < 0.1
    assert whole[3].plates["gain_range"][0] == pytest.approx(1 / 0.65, rel=0.12)


def scored(source):
    """Thousands of features would take mram ten seconds."""
    return mram(
        source, features=["Golgi_objects_count_*", "cells*", "nucleus_area_*"], draws=100, progress=False
    ).scores


def wells_in(source):
    return pd.concat(map(pd.read_csv, own_tables(find_files(source, "input")[0], "wells.csv")), ignore_index=True)


def test_mram_finds_the_planted_genes(whole):
    scores = mram(whole[2], exclude_features=["*_haralick_*", "*_zernike_*", "*_in_*"], draws=100, progress=False)
    scores = scores.scores.set_index("gene")
    assert set(scores["Golgi_objects_count_mean"].nlargest(2).index) == {"GENE01", "GENE04"}
    assert not scores.columns.str.contains("dose_step|metadata").any()


def cells_in(source):
    paths = own_tables(find_files(source, "input")[0], "cells.parquet")
    return pd.concat(map(pd.read_parquet, paths), ignore_index=True)


def test_a_sweep_of_shards_makes_the_whole(whole, command):
    given = [f"{key}={value}" for key, value in whole[1].items()]
    assert command("-m", "experiment=images", *given, "shards=3", "shard=2,0,1", "out=sweep", "report=false")[0] == 0
    assert pd.read_csv("sweep/sweep.csv")["cells"].sum() == len(whole[3].cells)
    for source in ("sweep", "sweep/*"):
        pd.testing.assert_frame_equal(cells_in(source), whole[3].cells)
    for table in (wells_in, scored, lambda source: phenotypes(source, clusters=2, starts=1, progress=False).wells):
        pd.testing.assert_frame_equal(table("sweep"), table(whole[2]))
    Path("sweep/1").rename("away")
    for experiment in (mram, phenotypes):
        with pytest.raises(InputError, match="lacks shard 0 of 3"):
            experiment("sweep/*")


def test_a_sweep_of_plates_is_not_read_while_one_is_missing(whole, command):
    for plate in "AB":
        Path(plate).mkdir()
    for path in whole[0].files[:4]:
        shutil.copy(path, "A")
    assert command("-m", "experiment=images", "input=A,B", "out=sweep", "report=false", "device=cpu")[0] == 2
    for experiment in ("mram", "phenotypes"):
        assert "has not finished job 1" in command(f"experiment={experiment}", "input=sweep")[2]
    assert "has not finished" not in command("experiment=mram", "input=sweep/0")[2]


def test_a_shard_of_corrupt_fields_completes_its_set(whole, command):
    shutil.copytree(whole[1]["input"], "in")
    for path in Path("in").glob("Demo_A*"):
        path.write_bytes(b"II*\0broken")
    given = ("experiment=images", "input=in", f"layout={whole[1]['layout']}", "device=cpu")
    assert command("-m", *given, "shards=2", "shard=0,1", "out=sweep")[0] == 0
    assert command(*given, "out=whole", "report=false")[0] == 0
    for table in (cells_in, wells_in, scored):
        pd.testing.assert_frame_equal(table("sweep"), table("whole"))
    assert [entry["count"] for entry in json.loads(Path("sweep/0/run.json").read_text())["left_out"]] == [12]
    assert "no field can be read" in command(*given, "input=in/Demo_A*", "nuclei=DAPI", "shards=2")[2]


@pytest.fixture
def stored(tmp_path):
    """Two shards as release 0.1.0 wrote them; never make them again."""
    return shutil.copytree(Path(__file__).with_name("shards_v1"), tmp_path / "shards")


def test_stored_shards_open(stored):
    assert cells_in(stored).groupby("well").size().to_dict() == {"A01": 5, "A02": 7, "A03": 8, "A04": 7}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"diameter": null', '"diameter": 20', "lacks shard 1 of 2"),
        ('"files": 8', '"files": 10', "lacks shard 1 of 2"),
        ('"sha256": "', '"sha256": "0', "lacks shard 1 of 2"),
        ('"shard": 1', '"shard": 0', "count twice"),
        ('"format_version": 1', '"format_version": 2', "newer hcs_torch; upgrade"),
    ],
)
def test_a_shard_of_another_run_does_not_fill_a_gap(stored, old, new, message):
    (stored / "1/run.json").write_text((stored / "1/run.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        cells_in(stored)


@pytest.fixture
def listed(whole, tmp_path):
    """A LoadData table of a copy of the plate."""
    shutil.copytree(whole[1]["input"], tmp_path / "in")
    table = pd.DataFrame({"Metadata_Plate": "Demo", "Metadata_Well": whole[0].layout["well"]})
    for channel in ("DAPI", "Golgi"):
        table[f"FileName_{channel}"] = "in/Demo_" + table["Metadata_Well"] + f"_s1_{channel}.tif"
    table.to_csv(tmp_path / "listed.csv", index=False)
    return {"input": tmp_path / "listed.csv", "markers": [], "progress": False, "report": False}


def test_wells_that_were_never_imaged_leave_no_shard_empty(listed, tmp_path):
    for path in tmp_path.glob("in/Demo_A*"):
        path.unlink()
    wells = [images(**listed, shard=shard, shards=2).wells["well"].tolist() for shard in (0, 1)]
    assert wells == [[f"B{column:02}" for column in own] for own in (range(1, 7), range(7, 13))]
    assert images(**listed).ledger.left_out[0].reason == "a file is missing"


def interrupt(monkeypatch, **settings):
    write = images_parts.Parts.write

    def write_one(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(images_parts.Parts, "write", write_one)
        images(**settings)


def test_an_interrupted_run_carries_on(whole, tmp_path, monkeypatch):
    interrupt(monkeypatch, **whole[1], out=tmp_path)
    with pytest.raises(InputError, match="unfinished run with other settings"):
        images(**whole[1], out=tmp_path, diameter=20)
    pd.testing.assert_frame_equal(images(**whole[1], out=tmp_path).cells, whole[3].cells)
    assert (tmp_path / "wells.csv").read_bytes() == (whole[2] / "wells.csv").read_bytes()
    assert "had done 16 fields" in (tmp_path / "run.json").read_text()


def test_a_shard_of_the_demo_carries_on(tmp_path, monkeypatch):
    settings = {"shard": 1, "shards": 2, "markers": [], "segmentation": "wavelet", "report": False, "out": tmp_path}
    interrupt(monkeypatch, **settings)
    assert len(images(**settings).wells) == 24
    assert "had done 16 fields" in (tmp_path / "run.json").read_text()
    assert (tmp_path / "input/layout.csv").exists()


def test_a_run_carries_on_after_a_full_disk(whole, command, monkeypatch):
    def write_and_fill(*arguments, write=images_parts.Parts.write):
        write(*arguments)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))

    arguments = ["experiment=images", "out=out", "report=false", *(f"{key}={value}" for key, value in whole[1].items())]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch, ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        patch.setattr(images_parts.Parts, "write", write_and_fill)
        status, _, error = command(*arguments)
    assert (status, "free space" in error) == (2, True)
    assert "had done 16 fields" in command(*arguments)[1]
    pd.testing.assert_frame_equal(cells_in("out"), whole[3].cells)


def test_a_run_of_another_version_is_kept_but_not_carried_on(whole, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hcs_torch.version.__version__", "0.1.0")
        interrupt(monkeypatch, **whole[1], out=tmp_path)
    before = {*tmp_path.rglob("*")}
    with pytest.raises(InputError, match="with the version that began it"):
        images(**whole[1], out=tmp_path)
    assert {*tmp_path.rglob("*")} == before


def test_a_gpu_that_fills_up_half_way_costs_one_part(whole, tmp_path, monkeypatch):
    def write_and_fill(*arguments, write=images_parts.Parts.write):
        write(*arguments)
        gpu.capacity = gpu.peak // 4

    monkeypatch.setattr(images_parts.Parts, "write", write_and_fill)
    gpu = EmulatedGpu()
    gpu.memory = lambda device: (400 << 20, 400 << 20)  # room for 16 fields, whatever another job has taken since
    with gpu:
        result = images(**whole[1] | {"device": "cuda", "input": iter(whole[0].files)}, out=tmp_path, report=False)
    record = json.loads((tmp_path / "run.json").read_text())
    assert ["smaller blocks" in record["notes"][0], "had done 16" in record["notes"][-1]] == [True, True]
    pd.testing.assert_frame_equal(result.cells, whole[3].cells, rtol=1e-3, atol=1e-4)
    assert record["config"]["input"] == [*map(str, whole[0].files)]


def test_a_run_does_not_carry_on_once_a_listed_image_has_changed(listed, tmp_path, monkeypatch):
    interrupt(monkeypatch, **listed, out=tmp_path / "out")
    shutil.copy(tmp_path / "in/Demo_B01_s1_DAPI.tif", tmp_path / "in/Demo_A01_s1_DAPI.tif")
    with pytest.raises(InputError, match="unfinished run with other settings or files"):
        images(**listed, out=tmp_path / "out")


KILLED_IN_ITS_SECOND_PART = """
import os, signal
from hcs_torch.command.cli import main
from hcs_torch.io import vignettes

write = vignettes.write_pictures

def write_half_and_die(rows, path):
    write(rows, path)
    if len(os.listdir(path.parent)) == 2:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)

vignettes.write_pictures = write_half_and_die
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
def test_the_command_carries_on_after_sigkill(whole, command):
    out = Path("out").absolute()
    arguments = ["experiment=images", f"out={out}", "save_masks=true", "report=false"]
    arguments += [f"{key}={value}" for key, value in whole[1].items()]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_IN_ITS_SECOND_PART, *arguments], cwd=Path(__file__).parents[2], check=False
    )
    assert killed.returncode == -signal.SIGKILL
    assert [path.name for path in out.iterdir()] == [".unfinished"]
    assert command(*arguments)[0] == 0
    assert "had done 16 fields" in (out / "run.json").read_text()

    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".json", ".html"))
        return {path.relative_to(folder): path.read_bytes() for path in files}

    assert contents(out) == contents(whole[2])


def test_a_bad_file_costs_one_field(whole, command):
    Path("in").mkdir()
    for path in whole[0].files[:5]:
        shutil.copy(path, "in")
    Path("in/Demo_A02_s1_Golgi.tif").write_bytes(b"II*\0broken")
    for again in ("false", "true"):
        assert command("experiment=images", "input=in", "out=out", f"overwrite={again}", "report=false")[0] == 0
    assert pd.read_csv("out/fields.csv")["well"].tolist() == ["A01"]
    left_out = {entry["reason"]: entry["items"] for entry in json.loads(Path("out/run.json").read_text())["left_out"]}
    assert "A02_s1_Golgi" in left_out["a file cannot be used"][0]
    assert "A03" in left_out["a file is missing"][0]


def test_saved_masks_and_every_device_give_the_same_cells(whole, device):
    settings = whole[1] | {"device": device, "masks": whole[2] / "masks", "diameter": whole[3].plates["diameter"][0]}
    columns = whole[3].cells.filter(regex="^nucleus_(area|perimeter|zernike_2)|cell").columns
    pd.testing.assert_frame_equal(images(**settings).cells[columns], whole[3].cells[columns], atol=1e-5)
