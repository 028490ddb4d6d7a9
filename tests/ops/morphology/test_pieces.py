"""Pieces, holes, the watershed and instances, beside SciPy and scikit-image."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import measure, morphology

from hcs_torch.ops.morphology.instances import at_size, candidates
from hcs_torch.ops.morphology.network import Maps
from hcs_torch.ops.morphology.pieces import fill_holes, main_pieces, without_strays
from hcs_torch.ops.morphology.watershed import watershed

SHAPES = [(3, 17, 23), (2, 1, 9), (2, 9, 1)]


@pytest.mark.parametrize("shape", SHAPES)
def test_main_pieces_and_strays(shape, device):
    labels = np.random.default_rng(0).integers(4, size=shape)
    labels = np.where(labels, labels + 3 * np.arange(shape[0])[:, None, None], 0)
    given = torch.tensor(labels, dtype=torch.int32, device=device)
    found, counts = main_pieces(given, 9)
    for field, ours, count, cleaned in zip(
        labels, found.cpu(), counts, without_strays(given, 9, 0.5)[0].cpu(), strict=True
    ):
        pieces = measure.label(field, connectivity=2)
        area = np.bincount(pieces.ravel())[pieces]
        largest = ndimage.maximum(area, field, range(10))[field]
        main = [pieces[(field == label) & (area == largest)].min() for label in np.unique(field[field > 0])]
        np.testing.assert_array_equal(ours, measure.label(pieces * np.isin(pieces, main)))
        np.testing.assert_array_equal(cleaned, field * (area >= largest / 2))
        assert count == len(main)


@pytest.mark.parametrize("shape", SHAPES)
def test_holes(shape, device):
    masks = np.random.default_rng(1).random(shape) < 0.55
    for mask, ours in zip(masks, fill_holes(torch.tensor(masks, device=device), 3).cpu(), strict=True):
        holes = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)[0]
        np.testing.assert_array_equal(ours, mask | ((holes > 0) & (np.bincount(holes.ravel())[holes] <= 3)))


@pytest.mark.parametrize("seed", range(3))
def test_each_pixel_goes_to_a_seed_that_it_reaches_over_the_lowest_pass(seed, device):
    rng, shape = np.random.default_rng(seed), (2, 40, 50)
    seeds = (rng.random(shape) < 0.004) * rng.integers(1, 6, shape)
    relief, mask = rng.permutation(4000).reshape(shape) / 4000 * (seeds == 0), (rng.random(shape) < 0.8) | (seeds > 0)
    found = watershed(*(torch.tensor(x, device=device) for x in (relief.astype("f4"), seeds, mask))).cpu().numpy()
    for labels, heights, starts in zip(found, np.where(mask, relief, 9), seeds, strict=True):
        cross, markers = ndimage.generate_binary_structure(2, 1), (np.where(starts == x, 0, 9) for x in range(1, 6))
        passes = np.array([morphology.reconstruction(marker, heights, "erosion", cross) for marker in markers])
        np.testing.assert_array_equal(labels > 0, passes.min(0) < 9)
        np.testing.assert_array_equal(np.choose((labels - 1).clip(0), passes), passes.min(0))


def test_votes_part_touching_nuclei(device):
    y, x = torch.meshgrid(torch.arange(20.0), torch.arange(40.0), indexing="ij")
    inside = ((y - 10).abs() < 5) & ((x - 19.5).abs() < 12)
    offsets = torch.stack([10 - y, torch.where(x < 20, 13.5, 25.5) - x])
    parts = (10 * inside - 5.0).expand(2, -1, -1), torch.zeros(2, 20, 40), offsets.expand(2, -1, -1, -1)
    found = candidates(Maps(*(part.contiguous().to(device) for part in parts)))
    assert found.area.tolist() == [0, 108, 108, 108, 108]
    assert found.labels[:, 10, 19:21].tolist() == [[1, 2], [3, 4]]
    larger = at_size(found.labels, parts[0].to(device), (60, 120))
    assert (larger == 1).sum().item() == pytest.approx(9 * 108, rel=0.02)
