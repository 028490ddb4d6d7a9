"""Folders as microscopes and converters leave them."""

import numpy as np
import pytest
import tifffile

from hcs_torch import InputError, images
from hcs_torch.experiments.images.api import ImagesConfig
from hcs_torch.experiments.images.read.image_files import list_planes
from hcs_torch.experiments.images.simulate import draw_field
from hcs_torch.ledger import Ledger
from hcs_torch.run.runner import find_inputs
from tests.images.test_series import flat, seen, source, write


def found_in(folder):
    return source(find_inputs(ImagesConfig.of({"input": folder}), Ledger())["input"])


def test_yokogawas_references_and_second_actions(tmp_path):
    names = [f"SC_7_B02_T0001F001L01A0{action}Z01C0{channel}" for action, channel in ("11", "12", "32")]
    write(tmp_path, **dict(zip(names, (1, 2, 3), strict=True)), **{"SC_BP445-45_40x_M10_CH01": 9, "DC_DCAM#1_CAM2": 9})
    found = found_in(tmp_path)
    assert seen(found) == {"SC_7 B02 1": [1, 2, 3]}
    assert found.channels.names == ("ch1", "ch2", "ch2_A3")


def test_a_stray_among_a_microscopes_files_is_no_well(tmp_path):
    names, ledger = [*(f"P_B02_T0001F00{at}L01A01Z01C01.tif" for at in "12"), "BP445-45_20x_M01_CH01.tif"], Ledger()
    assert list_planes([tmp_path / name for name in names], None, "auto", (), ledger)["well"].tolist() == ["B02"] * 2
    assert [entry.reason for entry in ledger.left_out] == ["its name does not fit the others'"]


@pytest.mark.parametrize(
    ("endings", "fields"),
    [("1_DAPI 1_GFP 2_DAPI 2_GFP", "1122"), ("DAPI_001 GFP_001 DAPI_002 GFP_002", "1122"), ("1_DAPI 2_GFP", "11")],
)
def test_a_number_beside_a_channels_name(tmp_path, endings, fields):
    planes = list_planes([tmp_path / f"P_B02_{ending}.tif" for ending in endings.split()], None, "auto", (), Ledger())
    assert ("".join(planes["field"]), set(planes["channel"]), set(planes["plate"])) == (fields, {"DAPI", "GFP"}, {"P"})


@pytest.mark.parametrize("wells", [["B02"], ["B02", "C03", "D04"]])
@pytest.mark.parametrize("second", ["field", "marker", "blank", "stack"])
def test_a_bare_number_is_a_field_where_it_shows_other_cells(tmp_path, wells, second):
    rng, ledger = np.random.default_rng(0), Ledger()
    for well in wells:
        first, other = (np.roll(draw_field(rng, 256)[0], rng.integers(256, size=2), (1, 2)) for _ in range(2))
        pairs = {"field": (first[0], other[0]), "marker": first, "blank": (first[0], rng.poisson(130, (256, 256)))}
        for number, pixels in enumerate(pairs.get(second, (first, other)), 1):
            tifffile.imwrite(tmp_path / f"P_{well}_{number}.tif", pixels, metadata={"axes": "CYX"[-pixels.ndim :]})
    planes = list_planes(sorted(tmp_path.iterdir()), None, "auto", (), ledger)
    expected = {"field": [2, 1], "stack": [2, 2]}.get(second, [1, 2])
    assert planes[["field", "channel"]].nunique().tolist() == expected
    assert f"read as the {'field' if expected[0] == 2 else 'channel'}" in ledger.notes[0]


@pytest.mark.parametrize("given", ["", "*.ome.tif", "run.companion.ome"])
def test_a_companion_places_and_names_its_planes(tmp_path, given):
    described = wells = ""
    for at in range(2):
        pointer = '<OME xmlns="x"><BinaryOnly MetadataFile="run.companion.ome"/></OME>'
        saving = {"description": pointer, "metadata": None, "ome": False, "photometric": "minisblack"}
        tifffile.imwrite(tmp_path / f"part{at}.ome.tif", flat(*range(10 * at, 10 * at + 4)), **saving)
        wells += f'<Well Row="{at}" Column="4"><WellSample><ImageRef ID="i{at}"/></WellSample></Well>'
        described += (
            f'<Image ID="i{at}"><Pixels DimensionOrder="XYZCT" SizeZ="2" SizeC="2" SizeT="1"><Channel Name="DNA"/>'
            f'<Channel Name="RFP"/><TiffData><UUID FileName="part{at}.ome.tif"/></TiffData></Pixels></Image>'
        )
    text = f'<OME xmlns="x"><Plate Name="007">{wells}</Plate>{described}</OME>'
    (tmp_path / "run.companion.ome").write_text(text)
    found = found_in(tmp_path / given)
    assert (seen(found), found.channels.names) == ({"007 A05 1": [1, 3], "007 B05 1": [11, 13]}, ("DNA", "RFP"))
    (tmp_path / "run.companion.ome").write_text(text.replace('SizeZ="2"', 'SizeZ="two"'))
    with pytest.raises(InputError, match="is not OME's XML"):
        found_in(tmp_path / given)


def test_harmony_7s_index_lies_above_its_images(tmp_path):
    write(tmp_path / "images/r02c03", **{"r02c03f01p01-ch01t01": 5})
    image = "<Image><URL>r02c03/r02c03f01p01-ch01t01.tif</URL><ChannelID>1</ChannelID></Image>"
    entry = '<Entry ChannelID="1"><ChannelName>Hoechst</ChannelName></Entry>'
    (tmp_path / "Index.xml").write_text(f"<Data><PlateID>BC12</PlateID>{entry}{image}</Data>")
    found = found_in(tmp_path)
    assert (seen(found), found.channels.names) == ({"BC12 B03 1": [5]}, ("Hoechst",))


def write_zarr(path, version, fields, axes, acquisitions=1):
    """A plate with ``fields`` by well."""
    zarr = pytest.importorskip("zarr")

    def describe(group, **about):
        group.attrs.update({"ome": {"version": version, **about}} if version == "0.5" else about)

    root = zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)
    wells = [{"path": well, "rowIndex": 0, "columnIndex": at} for at, well in enumerate(fields)]
    describe(root, plate={"name": "Z1", "wells": wells, "acquisitions": [{"id": at} for at in range(acquisitions)]})
    for well, stacks in fields.items():
        listed = [{"path": str(at), "acquisition": at % acquisitions} for at in range(len(stacks))]
        describe(root.require_group(well), well={"images": listed})
        for at, pixels in enumerate(stacks):
            image = root.require_group(f"{well}/{at}")
            image.create_array("full", data=pixels)
            scales = {"axes": [{"name": axis} for axis in axes], "datasets": [{"path": "full"}]}
            describe(image, multiscales=[scales], omero={"channels": [{"label": "DAPI"}, {"label": "GFP"}]})


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_an_ome_zarr_plate(tmp_path, version):
    stacks = [flat(*range(first, first + 4), shape=(1, 2, 2)) for first in (0, 10, 20)]
    write_zarr(tmp_path / "a/x.ome.zarr", version, {"B/03": stacks[:2], "AA/7": stacks[2:]}, "tczyx")
    for given in ("a", "a/x.ome.zarr"):
        assert seen(found_in(tmp_path / given)) == {"Z1 B03 1": [1, 3], "Z1 B03 2": [11, 13], "Z1 AA07 1": [21, 23]}
    write_zarr(tmp_path / "b", version, {"B/03": stacks[:2]}, "tczyx", acquisitions=2)
    assert list(seen(found_in(tmp_path / "b"))) == ["Z1 acquisition 0 B03 1", "Z1 acquisition 1 B03 1"]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_stores_of_one_field_and_of_a_converted_file(tmp_path, version):
    write_zarr(tmp_path / "x.zarr", version, {"A/1": [flat(at, at + 1) for at in (1, 3, 5)]}, "cyx")
    (folder := tmp_path / "in").mkdir()
    (tmp_path / "x.zarr/A/1/2").rename(folder / "P_C04_s7.ome.zarr")
    about = {"bioformats2raw.layout": 3}
    converted = pytest.importorskip("zarr").open_group((tmp_path / "x.zarr/A/1").rename(folder / "P_B02.zarr"))
    converted.attrs.put({"ome": about} if version == "0.5" else about)
    assert seen(found_in(folder)) == {"P B02 1": [1, 2], "P B02 2": [3, 4], "P C04 7": [5, 6]}


def test_a_damaged_zarr_image_costs_its_field(tmp_path):
    planes, _, truth = draw_field(np.random.default_rng(0), 128)
    write_zarr(tmp_path / "x.zarr", "0.5", {"A/1": [planes], "A/2": [planes], "A/3": [planes]}, "cyx")
    (tmp_path / "x.zarr/A/2/0/zarr.json").write_text("{")
    (tmp_path / "x.zarr/A/3/zarr.json").unlink()
    result = images(tmp_path / "x.zarr", out=tmp_path / "out", progress=False, report=False)
    assert result.fields["cells"].tolist() == [len(truth)] * 2
    assert (result.plates["channel"].tolist(), result.ledger.checks[0].status) == (["DAPI", "GFP"], "fail")
    (tmp_path / "x.zarr/zarr.json").unlink()
    with pytest.raises(InputError, match="no OME-Zarr plate"):
        images(tmp_path / "x.zarr")
