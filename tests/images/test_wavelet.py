import numpy as np
import pytest
import torch
from scipy import ndimage

from hcs_torch.experiments.images.method.wavelet import find_nuclei

Y, X = np.mgrid[:120, :160]


def ellipse(x, across=10, down=10):
    return np.hypot((X - x) / across, (Y - 60) / down) < 1


def nuclei(brightness):
    image = ndimage.gaussian_filter(brightness * 1.0, 1) + np.random.default_rng(0).normal(100, 3, X.shape)
    return find_nuclei(torch.tensor(image, dtype=torch.float32), 22, 3)


def test_a_dark_seam_parts_nuclei_that_have_no_neck():
    found = nuclei(300 * ellipse(80, 16, 13) * np.where((X == 80) | (X == 81), 0.4, 1))
    assert found.max() == 2
    assert {found[60, 72], found[60, 88]} == {1, 2}


@pytest.mark.parametrize(("across", "down"), [(24, 7), (26, 22), (5, 5)])
def test_a_long_a_large_and_a_small_nucleus_stay_whole(across, down):
    found, truth = nuclei(300 * ellipse(80, across, down)), ellipse(80, across, down)
    assert found.max() == 1
    assert (found > 0).sum() == pytest.approx(truth.sum(), rel=0.2)


def test_coarse_chromatin_is_no_seam():
    grain = ndimage.gaussian_filter(np.random.default_rng(1).standard_normal((400, 400)), 1.5)
    y, x = np.mgrid[:400, :400] % 50 - 25
    image = ndimage.gaussian_filter(300 * (np.hypot(y / 15, x / 19) < 1) * np.exp(0.25 * grain / grain.std()), 1)
    assert 64 <= find_nuclei(torch.tensor(image + 100, dtype=torch.float32), 34, 3).max() <= 70


def test_a_faint_speck_is_no_nucleus_but_a_bright_one_is():
    found = nuclei(300 * (ellipse(30) | ellipse(60) | ellipse(130, 4.5, 4.5)) + 140 * ellipse(95, 4.5, 4.5))
    assert (found[60, [30, 60, 95, 130]] > 0).tolist() == [True, True, False, True]


def test_a_dim_nucleus_beside_a_bright_one_keeps_its_size():
    areas = np.bincount(nuclei(600 * ellipse(70) + 250 * ellipse(91)).ravel())[1:]
    assert areas.tolist() == pytest.approx([ellipse(70).sum()] * 2, rel=0.15)
