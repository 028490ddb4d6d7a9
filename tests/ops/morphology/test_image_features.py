"""The ops on labelled images, against SciPy, scikit-image and slow twins."""

from math import factorial

import numpy as np
import pytest
import torch
from scipy import ndimage, stats
from scipy.spatial.distance import pdist
from skimage import measure

from hcs_torch.ops.morphology import compartments, filters, spots
from hcs_torch.ops.morphology.haralick import by_offset, haralick
from hcs_torch.ops.morphology.intensity import intensity
from hcs_torch.ops.morphology.objects import Objects
from hcs_torch.ops.morphology.shape import on_border, shape
from hcs_torch.ops.morphology.zernike import ORDERS, zernike


@pytest.fixture(params=[0, 1])
def scene(request, device):
    """Two fields of ragged objects that touch, have holes, lie on the border, or are one pixel or several pieces."""
    rng = np.random.default_rng(request.param)
    labels = ndimage.label(ndimage.gaussian_filter(rng.normal(size=(2, 40, 53)), (0, 2, 2)) > 0.03)[0] * 2
    labels[:, :, 27:] += labels[:, :, 27:] > 0
    labels[1] += 1000 * (labels[1] > 0)
    labels[0, 0, 0], labels[0, 5, 5:8], labels[0, 30, 9] = 5000, 5001, 5001
    labels = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    images = (rng.normal(0, 8, labels.shape) + 5).astype(np.float32)
    masks = [(labels[at] == n, images[at]) for n in range(1, labels.max() + 1) for at in (0, 1) if n in labels[at]]
    return Objects.of(torch.tensor(labels, device=device), len(masks)), torch.tensor(images, device=device), masks


def close(found, expected, atol=1e-5):
    np.testing.assert_allclose(np.array([float(x) for x in found]), expected, rtol=1e-4, atol=atol)


def test_intensity(scene):
    objects, images, masks = scene
    found = intensity(objects, images)
    for at, (mask, image) in enumerate(masks):
        x, rim = image[mask].astype(float), image[mask & ~ndimage.binary_erosion(mask)]
        moments = [stats.skew(x), stats.kurtosis(x)] if len(x) > 1 else [0, 0]
        shift = np.hypot(*(np.argwhere(mask).T @ x / x.sum() - np.argwhere(mask).mean(0)))
        expected = [x.sum(), x.mean(), x.std(), *np.percentile(x, [0, 5, 25, 50, 75, 95, 100])]
        expected += [
            stats.median_abs_deviation(x),
            *moments,
            shift,
            rim.sum(),
            rim.mean(),
            rim.std(),
            *np.sort(rim)[[0, -1]],
        ]
        close([values[at] for values in found.values()], expected, 1e-4)


def test_shape(scene):
    objects, _, masks = scene
    found, border = shape(objects), on_border(objects)
    names = {"area": "area", "perimeter": "perimeter", "convex_area": "area_convex", "extent": "extent"}
    names |= {"major_axis": "axis_major_length", "minor_axis": "axis_minor_length", "eccentricity": "eccentricity"}
    angles = np.linspace(0, np.pi, 4000)
    for at, (mask, _) in enumerate(masks):
        (region,), points = measure.regionprops(mask.astype(int)), np.argwhere(mask)
        close([found[name][at] for name in names], [region[name] for name in names.values()], 2e-3)
        close([found[f"hu_{n}"][at] for n in range(1, 8)], region.moments_hu, 1e-6)
        close([found["feret_max"][at]], pdist(points).max(initial=0))
        close([found["feret_min"][at]], np.ptp(points @ [np.cos(angles), np.sin(angles)], axis=0).min(), 0.02)
        assert border[at] == (mask.sum() > mask[1:-1, 1:-1].sum())


def slow_haralick(mask, level, down, right):
    p = np.zeros((32, 32))
    for y, x in np.argwhere(mask):
        if y + down < len(mask) and 0 <= x + right < mask.shape[1] and mask[y + down, x + right]:
            p[level[y, x], level[y + down, x + right]] += 1
    if not p.any():
        return [np.nan] * 13
    p, (i, j) = (p + p.T) / (2 * p.sum()), np.indices((32, 32))

    def mean(x):
        return (p * x).sum()

    def var(x):
        return mean((x - mean(x)) ** 2)

    hx, hs, h, hd = (
        stats.entropy(np.bincount(x.ravel(), p.ravel()), base=2) for x in (i, i + j, 32 * i + j, abs(i - j))
    )
    correlation = mean((i - mean(i)) * (j - mean(j))) / var(i) if hx else 1
    first = [mean(p), mean((i - j) ** 2), correlation, var(i), mean(1 / (1 + (i - j) ** 2)), mean(i + j), var(i + j)]
    return [*first, hs, h, var(abs(i - j)), hd, (h - 2 * hx) / hx if hx else 0, np.sqrt(1 - np.exp(-2 * (2 * hx - h)))]


def test_haralick(scene):
    objects, images, masks = scene
    offsets = [(0, 1), (3, -3), (1, 1), (3, 0)]
    found = by_offset(objects, images, -16, 16, offsets).cpu()
    for at, (mask, image) in enumerate(masks):
        for column, offset in enumerate(offsets):
            close(found[:, column, at], slow_haralick(mask, (image + 16).clip(0, 31).astype(int), *offset))


def test_zernike(scene):
    objects, images, masks = scene
    plain, weighted = zernike(objects), zernike(objects, objects.values(images).abs())
    for at, (mask, image) in enumerate(masks):
        z = (np.argwhere(mask) - np.argwhere(mask).mean(0)) @ [1j, 1]
        radius, weights = max(abs(z).max(), 0.5), abs(image[mask])
        for n, m in ORDERS:
            r = sum(
                (-1) ** s
                * factorial(n - s)
                * (abs(z) / radius) ** (n - 2 * s)
                / (factorial(s) * factorial((n + m) // 2 - s) * factorial((n - m) // 2 - s))
                for s in range((n - m) // 2 + 1)
            ) * np.exp(1j * m * np.angle(z))
            expected = [abs(r.sum()) / np.pi / radius**2, abs(r @ weights) / weights.sum()]
            close([plain[f"{n}_{m}"][at], weighted[f"{n}_{m}"][at]], expected)


def test_zernike_of_lines_longer_than_a_strip_is_that_of_their_transpose(device):
    y, x = np.mgrid[:30, :150]
    labels = torch.tensor(np.hypot((y - 14) / 12, (x - 70 - y) / 55) < 1, device=device).int()[None]
    images = torch.tensor(np.random.default_rng(0).random(labels.shape, np.float32), device=device)
    level, upright = Objects.of(labels, 1), Objects.of(labels.mT.contiguous(), 1)
    close(zernike(level).values(), [float(x) for x in zernike(upright).values()])
    expected = zernike(upright, upright.values(images.mT))
    close(zernike(level, level.values(images)).values(), [float(x) for x in expected.values()])


def test_components_and_euler_numbers(device):
    mask = np.random.default_rng(0).random((2, 30, 31)) < 0.45
    piece, euler = spots.components(torch.tensor(np.flatnonzero(mask), device=device), mask.shape)
    labels, count = ndimage.label(mask, np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)]))
    assert len(set(zip(piece.tolist(), labels[mask], strict=True))) == len(piece.unique()) == count
    assert euler.sum() == sum(measure.euler_number(plane, 2) for plane in mask)


def test_a_piece_goes_whole_to_the_cell_that_holds_most(device):
    labels, band = torch.ones(1, 10, 20, dtype=torch.int32, device=device), torch.zeros(1, 10, 20, device=device)
    labels[..., 10:], band[0, 2:4, 8:14], band[0, 7:9, 16:18], band[0, 8, 2] = 2, 9, 9, 9
    cells = Objects.of(labels, 2)
    found = spots.sub_objects(cells, cells.values(band), 1, cells.yx[0] < 3, cells.centre, cells.centre)
    close([x[1] for x in map(found.get, ("count", "size_mean", "size_ratio", "share_on_nucleus"))], [2, 8, 3, 6 / 16])
    assert found["count"][0] == 0
    assert found["size_mean"][0].isnan()


def test_foci_and_zones(device):
    labels, image = torch.ones(1, 24, 24, dtype=torch.int32, device=device), torch.zeros(1, 24, 24, device=device)
    image[0, 6, 6], image[0, 16, 17] = 100, 200
    cells = Objects.of(labels, 1)
    values, distance = cells.values(image), (cells.yx[0] - 11).clamp(min=0)
    found = spots.foci(cells, spots.focus_band(cells, image), 3, values)
    close([found[name][0] for name in ("count", "intensity_mean", "intensity_sd")], [2, 150, 50])
    zones = compartments.radial(cells, compartments.sectors(cells, cells.centre, distance, 12), values, 1)
    close([zones[name][0] for name in ("share_0", "share_1", "share_2", "density_2")], [1 / 3, 0, 2 / 3, 4])
    means = compartments.compartments(cells, distance, 6, values, 0)
    close([means["log2_nucleus_to_ring"][0]], [-2])


@pytest.mark.parametrize("radius", [1, 5, 14])
def test_filters(device, radius):
    image = np.random.default_rng(0).normal(size=(11, 30)).astype(np.float32)
    own, taps = torch.tensor(image, device=device), np.kron([1, 4, 6, 4, 1], [1, 0])[:-1] / 16
    level, twist = np.outer([0, 1, 0], [1, -2, 1]), np.outer([1, 0, -1], [1, 0, -1]) / 4
    hessian = [[ndimage.convolve(image, x, mode="mirror") for x in row] for row in ((level, twist), (twist, level.T))]
    hessian = np.array(hessian)
    for found, expected in (
        (filters.maximum_filter(own, radius), ndimage.maximum_filter(image, 2 * radius + 1, mode="mirror")),
        (filters.box_filter(own, radius), ndimage.uniform_filter(image, 2 * radius + 1, mode="mirror")),
        (filters.valleys(own, 1), np.linalg.eigvalsh(hessian.transpose(2, 3, 0, 1))[..., 1]),
        (filters.gaussian_filter(own, radius), ndimage.gaussian_filter(image, radius, mode="mirror", truncate=3)),
        (filters.smooth(own, 1), ndimage.convolve(image, np.outer(taps, taps), mode="mirror")),
    ):
        np.testing.assert_allclose(found.cpu(), expected, atol=1e-5)


def test_ops_keep_to_their_device(scene, no_stray_tensors):
    objects, images, _ = scene
    band = spots.focus_band(objects, images)
    found = [intensity(objects, images), shape(objects), haralick(objects, images, 0, 9), zernike(objects)]
    found += [spots.foci(objects, band, 1, band), spots.sub_objects(objects, band, 1, band > 0, *[objects.centre] * 2)]
    assert {values.device for family in found for values in family.values()} == {images.device}
