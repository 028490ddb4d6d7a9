"""Namings, and the faults that other programs' users have reported."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from hcs_torch import InputError, images
from hcs_torch.experiments.images.read.image_files import list_planes
from hcs_torch.experiments.images.read.pixels import read_plane
from hcs_torch.experiments.images.simulate import draw_field, imaged_plate
from hcs_torch.ledger import Ledger

GUID = "1E94C24B-45E4-450A-9919-257C714278F7"
PLANES, LABELS, TRUTH = draw_field(np.random.default_rng(0), 128)


def measured(path, pixels, saving=None, **settings):
    tifffile.imwrite(path, pixels, **saving or {})
    return images(path, progress=False, **settings)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("P/Images/r03c14f012p01-ch2sk1fk1fl1.tiff", "P C14 12 2"),
        (f"My_plate_E07_s3_w2{GUID}.tif", "My_plate E07 3 2"),
        ("plate_c02_s3_w1.tif", "plate C02 3 1"),
        ("P_AF48_w2.tif", "P AF48 1 2"),
        ("hela_z01.tif", "hela_z01 A01 1 1"),
        ("hela_ch01.tif", "hela_ch01 A01 1 1"),
        ("9987_B02.TIF", "9987 B02 1 1"),
        ("AS_09125_D03f00d0.tif", "AS_09125 D03 0 0"),
        ("P_D08_T0001F002L01A01Z01C03.tif", "P D08 2 3"),
        ("P/A - 1(fld 4 wv 390 - Blue).tif", "P A01 4 390 - Blue"),
        ("Proj_t0_B02_s0_w1_z0.tif", "Proj B02 0 1"),
        ("P/B_02_f3_c2_xBlue_mFITC_z1_t1.tif", "P B02 3 2"),
        ("SC_1_A01_s2_DAPI.tif", "SC_1 A01 2 DAPI"),
        ("P01_B02_s2_Texas Red.tif", "P01 B02 2 Texas Red"),
        ("P_B02_s2_Hoechst_33342.tif", "P B02 2 Hoechst_33342"),
        ("P_B02_Alexa Fluor 488.tif", "P B02 1 Alexa Fluor 488"),
        ("P_B02_s2_w3_z4.tif", "P B02 2 3"),
        ("P_B02_s2_ch03_t1_z4.tif", "P B02 2 3"),
        ("P_B02_w3_s2.tif", "P B02 2 3"),
        ("P_B02_DAPI_site2.tif", "P B02 2 DAPI"),
        ("P_B02_s1_DAPI_overlay.tif", "P_B02_s1_DAPI_overlay A01 1 1"),
        ("P/Channel2-13-B-01.tif", "P B01 1 2"),
    ],
)
def test_names(tmp_path, name, expected):
    planes = list_planes([tmp_path / name], None, "auto", [], Ledger())
    assert " ".join(planes.loc[0, ["plate", "well", "field", "channel"]]) == expected


def test_thumbnails_and_files_never_taken(tmp_path):
    names, ledger = ["P_A01_s1_w1.tif", "P_A01_s1_w1_thumb.tif"], Ledger()
    assert len(list_planes([tmp_path / name for name in names], None, "auto", [], ledger)) == 1
    assert "thumbnail" in ledger.left_out[0].reason
    urls = [f"r01c01f0{field}p01-ch{channel}sk1fk1fl1.tiff" for field in (1, 2) for channel in (1, 2)]
    listed = "".join(
        f"<Image><URL>{url}</URL><ChannelID>{at % 2}</ChannelID><ChannelName>{'Golgi' if at % 2 else 'DAPI'}"
        "</ChannelName></Image>"
        for at, url in enumerate(urls)
    )
    (tmp_path / "Index.xml").write_text(f'<Data xmlns="v7"><PlateID>007</PlateID>{listed}</Data>')
    for at in (1, 2, 3):
        tifffile.imwrite(tmp_path / urls[at], PLANES[at % 2])
    result = images(tmp_path, nuclei="dapi", progress=False)
    assert result.fields[["plate", "field", "cells"]].to_numpy().tolist() == [["007", "2", len(TRUTH)]]


def test_load_data_and_a_pattern(tmp_path):
    imaged_plate(tmp_path / "raw", wells=1, side=96)
    table = {f"Image_FileName_{name}": [f"Demo_A01_s1_{name}.tif"] for name in ("Golgi", "DAPI")}
    table |= {f"Image_PathName_{name}": "raw" for name in ("Golgi", "DAPI")}
    pd.DataFrame(table | {"Metadata_Plate": "Demo", "Metadata_Well": "a1"}).to_csv(tmp_path / "load.csv", index=False)
    by_pattern = images(tmp_path / "raw", pattern=r"(?P<plate>\w+?)_(?P<well>...)_s1_(?P<channel>\w+)", progress=False)
    pd.testing.assert_frame_equal(images(tmp_path / "load.csv", progress=False).cells, by_pattern.cells)


def test_texture_and_ratios_survive_12_bits_and_an_offset(tmp_path):
    ome = {"metadata": {"axes": "CYX", "Channel": {"Name": ["DAPI", "Golgi"]}}}
    plain, offset = (measured(tmp_path / "x.ome.tif", PLANES + more, ome).cells for more in (0, 32768))
    assert plain["nucleus_haralick_entropy_d1_mean"].min() > 4
    for name in ("nucleus_haralick_entropy_d1_mean", "nucleus_dna_content", "Golgi_log2_nucleus_to_ring"):
        np.testing.assert_allclose(offset[name], plain[name], rtol=0.01, atol=0.01)


def test_labels_keep_their_numbers_and_pieces(tmp_path):
    tifffile.imwrite(tmp_path / "x_cp_masks.tif", np.select([LABELS == 1, np.isin(LABELS, (2, 5))], [70_000, 7]))
    cells = measured(tmp_path / "x.tif", PLANES[0], masks=tmp_path / "x_cp_masks.tif").cells
    assert cells[["cell", "nucleus_area"]].to_numpy().tolist() == [
        [7, np.isin(LABELS, (2, 5)).sum()],
        [70_000, (LABELS == 1).sum()],
    ]


def test_stray_pixels_do_not_change_a_label(tmp_path):
    results = []
    for stray in (0, 1):
        labels = LABELS.copy()
        labels[-2:, -2:] = stray
        tifffile.imwrite(tmp_path / "x_masks.tif", labels)
        results.append(measured(tmp_path / "x.tif", PLANES[0], masks=tmp_path / "x_masks.tif"))
    pd.testing.assert_frame_equal(results[0].cells, results[1].cells)
    assert [["1 label had stray" in note for note in result.ledger.notes] for result in results] == [[], [True]]


@pytest.mark.parametrize("noise", [0, 0.4, 20])
def test_a_blank_field_has_no_cells_and_all_columns(tmp_path, noise):
    blank = np.random.default_rng(0).normal(300, noise, (256, 256)).round().astype(np.uint16)
    blank[40, 50] += int(100 * noise)  # a hot pixel
    result = measured(tmp_path / "x.tif", blank)
    assert result.cells.filter(like="nucleus_").shape == (0, 121)
    assert result.fields[["cells", "empty"]].to_numpy().tolist() == [[0, True]]


def test_planes_palettes_and_colours(tmp_path):
    path, grey = tmp_path / "x.tif", (PLANES[0] // 8).astype(np.uint8)
    for pixels, saving in (
        (np.stack([grey // 2, grey, grey // 3]), {"photometric": "minisblack"}),
        (np.dstack([grey] * 3), {"photometric": "rgb"}),
        (grey, {"colormap": np.tile(np.arange(256, dtype=np.uint16)[::-1], (3, 1))}),
    ):
        tifffile.imwrite(path, pixels, **saving)
        np.testing.assert_array_equal(read_plane(path, 0, -1, 0, "auto")[0], grey)
    with pytest.raises(InputError, match="set nuclei"):
        measured(path, np.dstack([grey, grey // 2, grey // 3]), {"photometric": "rgb"})


@pytest.mark.parametrize("marker", [PLANES[1], np.where(LABELS == 2, PLANES[0], 130)], ids=["spots", "one nucleus"])
def test_the_nuclear_channel_is_known_by_its_look(tmp_path, marker):
    result = measured(tmp_path / "x.tif", np.stack([marker, PLANES[0]]), planes="channels")
    assert (result.plates["channel"][0], len(result.cells)) == ("ch2", len(TRUTH))


def test_lzw(tmp_path):
    pytest.importorskip("imagecodecs")
    assert len(measured(tmp_path / "x.tif", PLANES[0], {"compression": "lzw"}).cells) == len(TRUTH)


def test_flags_and_cell_outlines(tmp_path):
    for number, dna in enumerate([PLANES[0]] * 3 + [ndimage.gaussian_filter(PLANES[0], 3), PLANES[0].clip(0, 800)], 1):
        tifffile.imwrite(tmp_path / f"P_A01_s{number}_w1.tif", dna)
        tifffile.imwrite(tmp_path / f"P_A01_s{number}_w2.tif", PLANES[1])
    result = images(tmp_path, nuclei=1, cytoplasm=2, territory="centre", progress=False)
    assert result.fields[["blurred", "saturated"]].to_numpy().T.tolist() == [[0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    assert result.cells["cell_area"].median() == pytest.approx(np.pi * 14**2, rel=0.25)


def test_a_table_of_files_as_people_type_it(tmp_path):
    planes = draw_field(np.random.default_rng(0), 64)[0]
    for name, plane in zip("abcd", [*planes, *planes[:, ::-1]], strict=True):
        tifffile.imwrite(tmp_path / f"{name}.tif", plane)
    rows = ["a.tif,P1,A01,DNA,TP53", "b.tif,p1,A01,GFP,", "c.tif,P1,A02,dna,", "d.tif,P1,A02,Gfp,MYC"]
    (tmp_path / "files.csv").write_text("\n".join(["path,plate,well,channel,gene", *rows]))
    result = images(tmp_path / "files.csv", diameter=14, progress=False)
    assert result.plates[["plate", "channel"]].to_numpy().tolist() == [["P1", "DNA"], ["P1", "GFP"]]
    assert result.wells["gene"].tolist() == ["TP53", "MYC"]
