"""The figures of docs/reference/images.md; pytest -s prints them."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image

from hcs_torch import images, profiles
from hcs_torch.ops.morphology.haralick import STATISTICS, by_offset
from hcs_torch.ops.morphology.intensity import intensity
from hcs_torch.ops.morphology.objects import Objects
from hcs_torch.ops.morphology.shape import on_border, shape
from tests.images.matching import matches


def read(path):
    with Image.open(path) as image:
        return np.array(image).astype(np.int32)


def labelled(data, name):
    """The images of a set, and their labels."""
    if name == "validation":
        folder = data / "images/nuclei_training"
        index = pd.read_csv(folder / "index.csv").query("split == 'validation'")
        return [(folder / image, folder / labels) for image, labels in zip(index["file"], index["labels"], strict=True)]
    folder = data / f"images/nuclei_{name}"
    return [(path, folder / "labels" / path.name) for path in sorted((folder / "images").iterdir())]


@pytest.mark.parametrize(
    ("segmentation", "name", "least"),
    [
        ("network", "validation", 0.93),
        ("network", "u2os", 0.935),
        ("wavelet", "validation", 0.87),
        ("wavelet", "u2os", 0.92),
    ],
)
def test_nuclei(data, tmp_path, segmentation, name, least):
    """Each field is a plate of its own, as they come from different microscopes."""
    truth = dict(labelled(data, name))
    settings = {"segmentation": segmentation, "save_masks": True, "vignettes": False, "report": False}
    fields = images(list(truth), out=tmp_path, progress=False, **settings).fields.set_index("plate")
    pairs = [(read(labels), tifffile.imread(tmp_path / fields["mask"][path.stem])) for path, labels in truth.items()]
    loose, strict = (np.divide(*sum(matches(*pair, overlap) for pair in pairs)) for overlap in (0.5, 0.7))
    print(f"{segmentation}, {name}: F1 {loose:.3f} at IoU 0.5, and {strict:.3f} at 0.7")
    assert loose >= least


def test_translocation(data, tmp_path):
    folder = data / "images/translocation_bbbc013"
    wells = images(folder, folder / "platemap.csv", out=tmp_path, report=False, progress=False).wells
    ratio, dose = wells["ch1_log2_nucleus_to_ring_median"], wells["metadata_dose_step"].astype(int)
    low, high = ratio[wells["role"] == "negative"], ratio[wells["role"] == "positive"]
    z, rho = 1 - 3 * (low.std() + high.std()) / (high.mean() - low.mean()), ratio[dose < 10].corr(dose, "spearman")
    print(f"Z' {z:.3f}, Spearman {rho:.3f}")
    assert z >= 0.75
    assert wells["cells"].equals(wells["metadata_measured_cells"])
    assert rho >= 0.85
    active = profiles(tmp_path, progress=False).activity.query("active")["treatment"].tolist()
    assert len(active) >= 6
    assert "wortmannin 10" in active


def test_stray_light_is_left_out_but_not_rounded_dying_or_sparse_cells(data):
    flat = ["0c6507d493bf", "0e5edb072788", "10328b822b83", "139946af9e2c"]
    rounded, dying, lit = ["2f929b067a59", "358e47eaa1e9"], "88d5a03f8ecd", "68f833de9f8c"
    paths = [str(data / f"images/nuclei_training/images/{name}.jpg") for name in (*flat, *rounded, dying, lit)]
    table = pd.DataFrame({"path": paths, "well": [f"A{column}" for column in range(1, 9)]})
    *sound, spoiled = images(table, progress=False, report=False).fields["used"]
    assert spoiled < 0.7 < 0.85 < min(sound)


@pytest.mark.parametrize("wells", ["A-0[1-5]", "B-0[1-5]", "C-0[1-5]", "D-0[1-5]", "?-0[14]"])
def test_the_dna_stain_is_told_from_a_marker_that_enters_the_nuclei(data, wells):
    files = sorted((data / "images/translocation_bbbc013").glob(f"*-{wells}.tif"))
    assert images(files, markers=[], progress=False).plates["channel"][0] == "ch2"


def test_features_equal_the_peers(data):
    image, labels = (
        torch.tensor(read(data / f"images/nuclei_bbbc038/{x}/10ba6cbee487.png"))[None] for x in ("images", "labels")
    )
    objects, theirs = Objects.of(labels, 67), pd.read_csv(data / "images/reference/10ba6cbee487_cp_measure.csv")
    ours = shape(objects) | intensity(objects, image / 255)
    names = "area:Area perimeter:Perimeter convex_area:ConvexArea major_axis:MajorAxisLength minor_axis:MinorAxisLength"
    names += " eccentricity:Eccentricity form_factor:FormFactor extent:Extent solidity:Solidity"
    names += " feret_max:MaxFeretDiameter feret_min:MinFeretDiameter displacement:Intensity_MassDisplacement"
    pairs = dict(pair.split(":") for pair in names.split())
    for own, other in {"sum": "Integrated", "mean": "Mean", "sd": "Std", "min": "Min", "max": "Max"}.items():
        pairs |= {own: f"Intensity_{other}Intensity", f"edge_{own}": f"Intensity_{other}IntensityEdge"}
    for own, other in pairs.items():
        alike = ~(on_border(objects).numpy() & own.startswith("edge"))  # to cp_measure, the field's border is no edge
        np.testing.assert_allclose(ours[own][alike], theirs[other][alike], rtol=1e-4, err_msg=own)
    for offset, rows in pd.read_csv(data / "images/reference/10ba6cbee487_mahotas_32levels.csv").groupby(["dy", "dx"]):
        found = by_offset(objects, image.float(), 0, 256, [offset])[:, 0].T
        np.testing.assert_allclose(found, rows[list(STATISTICS)], rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "fields", "channels", "left_out"),
    [
        ("cellomics", ["D03 0"], ["ch0", "ch1", "ch2"], []),
        ("harmony", ["C03 1", "C03 2"], ["Fluorescein_FITC"], []),
        ("imagexpress", ["E07 1"], ["ch1"], [1]),
        ("yokogawa", ["D08 1"], ["ch1", "ch2"], [11]),
    ],
)
def test_vendors(data, tmp_path, name, fields, channels, left_out):
    result = images(data / "images/vendor" / name, out=tmp_path, progress=False)
    assert (result.fields["well"] + " " + result.fields["field"]).tolist() == fields
    assert result.plates["channel"].tolist() == channels
    assert [entry["count"] for entry in json.loads((tmp_path / "run.json").read_text())["left_out"]] == left_out
