"""Nuclei by the network, on fields that are drawn otherwise than those that it was trained on."""

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from scipy import ndimage

from hcs_torch import InputError, images
from hcs_torch.experiments.images.method import field, nuclei
from hcs_torch.experiments.images.read.weights import SHIPPED, read_network
from hcs_torch.experiments.images.simulate import draw_field
from hcs_torch.experiments.images.training.__main__ import main as train
from tests.images.matching import f1

QUIET = {"progress": False, "report": False}


def camera(light, seed=0):
    return (
        np.random.default_rng(seed).normal(200 + ndimage.gaussian_filter(light * 1.0, 1), 6).clip(0, 65535).astype("u2")
    )


def measure(folder, planes, **settings):
    folder.mkdir(exist_ok=True)
    for column, plane in enumerate(planes, 1):
        tifffile.imwrite(folder / f"P_A{column:02}_s1_DAPI.tif", plane)
    return images(folder, **QUIET | settings)


def check(result, name):
    return next(one for one in result.ledger.checks if one.name == name)


def test_the_weights_are_small():
    assert SHIPPED.stat().st_size <= 2e6


@pytest.mark.parametrize("diameter", [8, 30, 110])
def test_the_diameter_is_found(tmp_path, diameter):
    planes, truth, _ = draw_field(np.random.default_rng(diameter), max(7 * diameter, 128), diameter)
    result = measure(tmp_path / "in", planes[:1], out=tmp_path / "out", save_masks=True)
    assert result.plates["diameter"][0] == pytest.approx(diameter, rel=0.1)
    assert f1(truth, tifffile.imread(tmp_path / "out" / result.fields["mask"][0]), least=0.75) == 1


def test_a_packed_colony_is_resolved_or_flagged(tmp_path):
    y, x = np.indices((560, 560)) - 280
    row = np.round(y / 12)
    column = np.round(x / 14 - row % 2 / 2) + row % 2 / 2
    inside = (np.hypot(y - 12 * row, x - 14 * column) < 6) & (np.hypot(12 * row, 14 * column) < 125)
    plane = camera(400 * inside + 450 * ndimage.gaussian_filter(1.0 * (np.hypot(y, x) < 135), 5))
    assert len(measure(tmp_path, [plane]).cells) == ndimage.label(inside)[1]
    assert check(measure(tmp_path, [plane], segmentation="wavelet"), "Nuclear size").status == "fail"


def test_a_mottled_well_is_empty_and_dim_and_bright_ones_are_not(tmp_path):
    rng = np.random.default_rng(2)
    truth = draw_field(rng, 200, 18)[1]
    mottles = [ndimage.gaussian_filter(rng.standard_normal(truth.shape), grain) for grain in (2, 4, 7)]
    lights = [depth * mottle / mottle.std() for depth, mottle in zip((6, 35, 20), mottles, strict=True)]
    lights += [1000 * (truth == 1), *(stain * (truth > 0) for stain in (80, 1000, 1000, 9000))]
    result = measure(tmp_path, map(camera, lights))
    assert result.fields["cells"].tolist() == [0, 0, 0, 1, *[truth.max()] * 4]
    assert "3 empty" in check(result, "Flagged fields").detail
    assert measure(tmp_path / "alone", [camera(lights[1])]).cells.empty


@pytest.mark.parametrize(("radius", "stain"), [(18, 12_000), (45, 60_000)])
def test_debris_spoils_neither_its_field_nor_the_plate(tmp_path, radius, stain):
    rng, distance = np.random.default_rng(3), np.hypot(*(np.indices((256, 256)) - 90))
    truths = [draw_field(rng, 256, 18)[1] for _ in range(4)]
    truths[1][np.isin(truths[1], truths[1][distance < radius + 5])] = 0
    lights = [800 * (truth > 0) for truth in truths]
    clean = measure(tmp_path / "clean", map(camera, lights))
    lights[1] = lights[1] + stain * (distance < radius)
    dirty = measure(tmp_path / "dirty", map(camera, lights))
    assert dirty.fields["cells"].tolist() == clean.fields["cells"].tolist()
    assert dirty.fields["debris"].tolist() == [False, True, False, False]
    pd.testing.assert_frame_equal(dirty.plates, clean.plates, rtol=0.03)


def test_bright_specks_are_no_cells_and_a_lump_hides_none_from_the_wavelets(tmp_path):
    truth, (y, x) = draw_field(np.random.default_rng(3), 256, 18)[1], np.indices((256, 256))
    specks, lump = np.hypot(y % 80 - 40, x % 80 - 40) < 6, np.hypot(y - 90, x - 90) < 35
    for debris, segmentation, as_cells in ((specks, "network", 0), (lump, "wavelet", 1)):
        kept = truth * ~np.isin(truth, truth[ndimage.binary_dilation(debris, iterations=12)])
        lights = [800 * (truth > 0)] * 3 + [800 * (kept > 0) + 25_000 * debris]
        fields = measure(tmp_path, map(camera, lights), segmentation=segmentation).fields
        assert fields["cells"].tolist() == [truth.max()] * 3 + [len(np.unique(kept)) - 1 + as_cells]
        assert fields["debris"].tolist() == [False, False, False, True]


@pytest.mark.parametrize(("stain", "faint"), [(25, True), (200, False)])
def test_nuclei_near_the_noise_are_said_to_be_faint(tmp_path, stain, faint):
    result = measure(tmp_path, [camera(stain * (draw_field(np.random.default_rng(3), 200, 18)[1] > 0))])
    assert (check(result, "Nuclear contrast").status != "pass") == faint


def test_long_bent_and_speckled_nuclei_stay_whole(tmp_path):
    y, x = np.indices((240, 240)) % 80 - 40
    shapes = np.hypot(y / 30, x / 7) < 1, (np.abs(np.hypot(y, x + 12) - 20) < 8) & (x > -6), np.hypot(y, x) < 16
    inside = np.choose(np.arange(240)[:, None] // 80, shapes)
    specks = ndimage.binary_dilation(np.random.default_rng(0).random(y.shape) < 0.01)
    assert len(measure(tmp_path, [camera(inside * (500 + 900 * specks))]).cells) == 9


def test_a_batch_on_any_device_and_tiles_give_the_nuclei_of_single_fields(device, monkeypatch):
    rng, typical = np.random.default_rng(4), nuclei.Typical(diameter=14, brightness=800)
    planes = torch.tensor(np.array([draw_field(rng, 230)[0][0, :201] for _ in range(2)], "f4"))
    planes = torch.stack([planes[0], torch.full_like(planes[0], 130), planes[1]])
    alone = [nuclei.find_nuclei(read_network(), plane[None], typical)[0][0] for plane in planes]
    for tile in (nuclei.TILE, 100):
        monkeypatch.setattr(nuclei, "TILE", tile)
        labels, counts = nuclei.find_nuclei(read_network(device=torch.device(device)), planes.to(device), typical)
        assert counts == [int(one.max()) for one in alone]
        assert min(f1(alone[at], labels[at].cpu(), least=0.8) for at in (0, 2)) == 1


@pytest.mark.parametrize("settings", [{}, {"cytoplasm": "2"}, {"territory": "centre"}])
def test_features_are_the_same_in_tiles_and_on_every_device(tmp_path, monkeypatch, device, settings):
    tifffile.imwrite(tmp_path / "x.tif", draw_field(np.random.default_rng(5), 260)[0])
    settings = settings | QUIET | {"planes": "channels", "nuclei": "1", "diameter": 14}
    whole = images(tmp_path, device="cpu", **settings).cells
    monkeypatch.setattr(field, "tuned", lambda *_, **__: 140)
    tiled = images(tmp_path, device=device, **settings).cells
    # Grey ranges and thresholds come from a sample of the pixels, which tiles change.
    columns = [name for name in whole if not any(part in name for part in ("haralick", "objects", "foci"))]
    pd.testing.assert_frame_equal(tiled[columns], whole[columns], rtol=1e-3, atol=1e-3)
    assert (tiled["ch2_objects_count"] == whole["ch2_objects_count"]).mean() > 0.9


def test_tuned_weights_follow_the_users_masks(tmp_path):
    planes, truth, _ = draw_field(np.random.default_rng(6), 160, 18)
    tifffile.imwrite(tmp_path / "x.tif", planes[0])
    tifffile.imwrite(tmp_path / "wide.tif", ndimage.grey_dilation(truth, 5))
    (tmp_path / "index.csv").write_text("file,labels\nx.tif,wide.tif\n")
    arguments = [str(tmp_path / "index.csv"), str(weights := tmp_path / "mine.safetensors"), "--steps", "15"]
    train(arguments)
    before, after = (images(tmp_path / "x.tif", segmentation_model=model, **QUIET).cells for model in (None, weights))
    assert len(after) == len(before)
    assert after["nucleus_area"].mean() > 1.03 * before["nucleus_area"].mean()
    with pytest.raises(InputError, match="exists already"):
        train(arguments)
    train([arguments[0], str(tmp_path / "new.safetensors"), "--steps", "2", "--from-scratch"])
    assert read_network(tmp_path / "new.safetensors").state_dict().keys() == read_network().state_dict().keys()


def test_weights_that_cannot_serve(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(SHIPPED.read_bytes()[:5000])
    with pytest.raises(InputError, match="holds no weights"):
        measure(tmp_path, [camera(np.zeros((32, 32)))], segmentation_model=tmp_path / "w.safetensors")
    with pytest.raises(InputError, match="would not be used"):
        images(tmp_path, segmentation_model=SHIPPED, segmentation="wavelet")


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (33, 17)])
def test_a_tiny_field(tmp_path, shape):
    assert measure(tmp_path, [camera(np.zeros(shape))]).fields["cells"].tolist() == [0]
