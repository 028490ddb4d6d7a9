"""Features of the objects in images."""

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.morphology.haralick import haralick
from hcs_torch.ops.morphology.intensity import intensity
from hcs_torch.ops.morphology.objects import Features, Objects
from hcs_torch.ops.morphology.shape import shape
from hcs_torch.ops.morphology.zernike import zernike

MOST_PIXELS = 1 << 30  # in one call: places in the fields, with their margins, are 32-bit integers


@full_precision()
def object_features(
    labels: Tensor, images: Tensor | None = None, *, grey_range: tuple[float, float] | None = None
) -> Features:
    """Shape, Zernike, intensity and Haralick features of every labelled object in a batch of fields.

    Shapes follow scikit-image's definitions. Lengths are in pixels, and intensities in the images' own units.

    Args:
        labels: (fields, rows, columns), with 0 for the background. Each field numbers its objects as it likes.
        images: (fields, rows, columns) of one channel. Without them, only shapes are measured.
        grey_range: the values that the 32 grey levels of the texture span. By default that is the range of
            ``images``, so give it wherever you will compare calls.

    Returns:
        An (objects,) tensor for each name: ``field``, ``label``, the centroid ``y`` and ``x``, 19 shape features such
        as ``area``, 30 ``zernike_*``, and with images 19 ``intensity_*`` and 52 ``haralick_*``. Objects come in the
        order of field and label.

    >>> labels = torch.tensor([[[7, 7, 0, 2], [7, 7, 0, 2]]])
    >>> found = object_features(labels, torch.arange(8.0).view(1, 2, 4))
    >>> found["label"].tolist(), found["area"].tolist(), found["intensity_mean"].tolist()
    ([2, 7], [2.0, 4.0], [5.0, 2.5])
    """
    given = Tensors()
    labels = given.integers("labels", labels, "fields rows columns")
    if labels.numel() > MOST_PIXELS:
        raise InputError(f"labels has over {MOST_PIXELS:,} pixels; measure fewer fields at a time")
    if images is not None:
        images = given.reals("images", images, "fields rows columns").float().contiguous()
        grey_range = _grey_range(grey_range, images)

    objects, label = _numbered(labels)
    y, x = objects.centre
    found = {"field": objects.field, "label": label, "y": y, "x": x, **shape(objects)}
    families = {"zernike": zernike(objects)}
    if images is not None and grey_range is not None:
        families |= {"intensity": intensity(objects, images), "haralick": haralick(objects, images, *grey_range)}
    return found | {f"{family}_{name}": values for family in families for name, values in families[family].items()}


def _grey_range(given: tuple[float, float] | None, images: Tensor) -> tuple[float, float]:
    if given is None:
        low, high = map(float, images.aminmax())
        return low, high if high > low else low + 1
    numbers = isinstance(given, tuple | list) and len(given) == 2 and all(isinstance(end, int | float) for end in given)
    if not numbers or not -torch.inf < given[0] < given[1] < torch.inf:
        raise InputError(f"grey_range must be two numbers, the lower first, not {given!r}")
    return given


def _numbered(labels: Tensor) -> tuple[Objects, Tensor]:
    """The objects, numbered through all fields without gaps, and the label that each had."""
    inside, span = labels > 0, int(labels.max()) + 1
    if span == 1:
        raise InputError("labels holds no object")
    field = torch.arange(len(labels), device=labels.device)[:, None, None]
    # Rows of an object are runs of one key, and those are far fewer to sort than pixels.
    runs, run = (labels + field * span)[inside].unique_consecutive(return_inverse=True)
    keys, number = runs.unique(return_inverse=True)
    numbered = torch.zeros_like(labels, dtype=torch.int32, memory_format=torch.contiguous_format)
    return Objects.of(numbered.masked_scatter_(inside, (number + 1).int()[run]), len(keys)), keys % span
