"""What a flaw of the microscope does to the tables. benchmarks/images/calibration.py has more kinds."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from benchmarks.images import flaws
from hcs_torch import images
from hcs_torch.experiments.images.method.margins import without_margin
from hcs_torch.experiments.images.simulate import draw_field, imaged_plate

QUIET = {"progress": False, "report": False, "diameter": 17}
WELLS = {
    "A01": ("sound", "sound"),
    "A02": ("sound", "blurred"),
    "A03": ("sound", "copy"),
    "A04": ("sound", "fibre"),
    "A05": ("blurred",),
    "A06": ("scraps",),
    "A07": ("sound", "unlit"),
    "A08": ("rounded",),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("flaws"), np.random.default_rng(0)
    spoil = {
        "sound": lambda light: light,
        "blurred": lambda light: flaws.blurred(light, rng, pixels=(3, 3)),
        "unlit": lambda light: 100 + flaws.unlit(light, rng),
        "rounded": lambda light: flaws.rounded(light, rng),
        "fibre": lambda light: flaws.fibre(light, rng),
        "scraps": lambda light: flaws.precipitate(flaws.mycoplasma(np.full_like(light, 130), rng), rng),
    }
    for well, kinds in WELLS.items():
        for field, kind in enumerate(kinds, 1):
            if kind != "copy":
                plane = rng.normal(spoil[kind](draw_field(rng, 160, 17)[0] * 1.0)[0], 3).astype("u2")
                plane[10::30, 10::30] = 30_000  # hot pixels
            tifffile.imwrite(folder / f"P_{well}_s{field}_DAPI.tif", plane)
    return folder


def test_flawed_fields_are_left_out_and_do_not_pass_for_a_loss_of_cells(folder, device):
    result = images(folder, device=device, **QUIET)
    fields, wells = result.fields.set_index(["well", "field"]), result.wells.set_index("well")
    assert {entry.reason: entry.items for entry in result.ledger.left_out} == {
        "out of focus": ["P A02 field 2", "P A05 field 1"],
        "a copy of another in its well": ["P A03 field 2"],
        "mostly obscured, blank or unlit": ["P A07 field 2"],
    }
    assert 0.25 < fields["used"]["A04", "2"] < 0.9
    assert wells.index.tolist() == list(WELLS)
    assert fields["focus"]["A08", "1"] < 0.75 * fields["focus"]["A01", "1"]  # and yet it is kept
    assert (wells["cells"]["A05"] > 8, wells.loc["A05"].filter(like="nucleus_").isna().all()) == (True, True)
    assert all(wells["cells"][well] == 2 * fields["cells"][well, "1"] for well in ("A02", "A03", "A07"))
    assert wells["cells"]["A06"] == 0
    assert len(result.cells) == wells["metadata_measured_cells"].sum() == fields["cells"].sum()
    assert result.cells["nucleus_intensity_max"].max() < 10_000


def test_small_fields_whose_nuclei_fill_the_squares_of_the_backdrop_are_kept(tmp_path):
    plate = imaged_plate(tmp_path, wells=12, side=128)
    assert len(images(plate.files[::2], **QUIET | {"diameter": 14}).cells) == len(plate.cells)


def test_flawed_fields_can_be_kept(folder):
    result = images(folder, exclude_flaws=False, **QUIET)
    assert (result.fields["used"] == 1).all()
    assert result.fields[["blurred", "repeated"]].sum().tolist() == [2, 1]
    assert result.wells["cells"].tolist() == result.wells["metadata_measured_cells"].tolist()


def test_one_image_for_two_wells_fails_a_check(folder):
    files = pd.DataFrame(
        {"path": [str(folder / f"P_A03_s{field}_DAPI.tif") for field in (1, 2)], "well": ["A01", "B07"]}
    )
    check = images(files, **QUIET).checks.set_index("name").loc["Distinct wells"]
    assert check["status"] == "fail"
    assert all(well in check["detail"] for well in files["well"])


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_a_margin_is_filled_with_background(scale):
    plane = draw_field(np.random.default_rng(1), 128)[0][0]
    plane = plane if scale == 1 else plane * scale
    plane[:20] = 0
    filled, margin = without_margin(plane)
    assert (margin[:21].all(), margin[21:].any()) == (True, False)
    np.testing.assert_array_equal(filled[21:], plane[21:])
    assert (filled[:21].mean() / scale, filled[:21].std() / scale) == pytest.approx((130, 5), abs=2.5)


def test_a_background_of_zeros_is_no_margin():
    planes, labels, _ = draw_field(np.random.default_rng(1), 128)
    subtracted = (planes[0] - 130.0).clip(0), (planes[0] - 122.0).clip(0)
    masked = planes[0] * (labels > 0), planes[0] * ndimage.binary_dilation(labels > 0)
    confluent = (planes[0] + 2000) * ndimage.binary_dilation(labels > 0, iterations=12)
    assert [without_margin(plane)[1] for plane in (planes[0], *subtracted, *masked, confluent)] == [None] * 6
