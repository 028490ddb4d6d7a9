"""Batches of crops, each as another microscope might have taken it, with what the network should say of them."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.experiments.images.training import shapes
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.network import compressed, floors

CROP, CROPS = 96, 16  # pixels a side, and crops a batch
DIAMETERS = (11.0, 34.0)  # pixels: the sizes at which the network sees a field's typical nucleus
SIMULATED_SHARE, EMPTY_SHARE = 0.22, 0.05  # of the crops
RARE_TYPE_POWER = 0.3  # a type's share grows with this power of its fields times its nuclei, so rare types count
OUTSIDE = -1  # the label of a crop's pixels beyond its field


@dataclass
class Example:
    """A labelled field, ready to be cropped."""

    light: list[Tensor]  # at full size, half size ...: 0 at the floor, and 1 in a typical nucleus
    labels: Tensor  # float32, as grid_sample takes them
    centres: np.ndarray  # (nuclei, 2): x and y
    diameter: float
    kind: str


class Batch(NamedTuple):
    """Crops and their targets, each (crops, height, width) but ``offsets``, which is (crops, 2, height, width)."""

    images: Tensor
    inside: Tensor
    rim: Tensor
    offsets: Tensor
    radius: Tensor  # of the pixel's nucleus
    weight: Tensor


def example(light: np.ndarray, labels: np.ndarray, kind: str, calibrated: bool = False) -> Example:
    """Prepare a field. Unless its ``light`` is ``calibrated`` already, its nuclei set the scale."""
    labels = np.unique(np.append(labels, 0), return_inverse=True)[1][:-1].reshape(labels.shape)
    area = np.bincount(labels.ravel())[1:]
    y, x, stain = (np.bincount(labels.ravel(), plane.ravel())[1:] / area for plane in (*np.indices(light.shape), light))
    pyramid = [torch.from_numpy(light.astype(np.float32))]
    diameter = shapes.DIAMETER
    if not calibrated:
        floor = float(floors(pyramid[0][None]))
        pyramid[0] = (pyramid[0] - floor) / (float(np.median(stain)) - floor)
        diameter = 2 * math.sqrt(np.median(area) / math.pi)
    while diameter / 2 ** len(pyramid) > 0.7 * DIAMETERS[0]:
        pyramid.append(filters.shrink(pyramid[-1], 2))
    return Example(pyramid, torch.from_numpy(labels).float(), np.stack([x, y], 1), diameter, kind)


class Sampler:
    """Draws batches from labelled fields and from ``simulated`` fields of its own."""

    def __init__(self, labelled: list[Example], simulated: int, rng: np.random.Generator) -> None:
        self.rng = rng
        full = [example(*shapes.simulated_field(rng), "simulated", calibrated=True) for _ in range(simulated)]
        empty = [example(*shapes.empty_field(rng), "empty", calibrated=True) for _ in range(simulated // 4 + 1)]
        self.examples = labelled + full + empty
        self.chances = np.concatenate(
            [
                (1 - SIMULATED_SHARE - EMPTY_SHARE) * _chances(labelled),
                np.full(len(full), SIMULATED_SHARE / len(full)),
                np.full(len(empty), EMPTY_SHARE / len(empty)),
            ]
        )
        along = torch.arange(CROP) - (CROP - 1) / 2
        self.grid = torch.stack(torch.meshgrid(along, along, indexing="xy"), -1)

    def batch(self) -> Batch:
        """The next crops."""
        chosen = self.rng.choice(len(self.examples), CROPS, p=self.chances)
        crops = [self._crop(self.examples[at]) for at in chosen]
        light = torch.stack([self._imaged(light) for light, _ in crops])
        labels = torch.stack([labels for _, labels in crops]).long()
        return with_targets(compressed(light) * (labels != OUTSIDE), labels)

    def _crop(self, field: Example) -> tuple[Tensor, Tensor]:
        """The light and labels around a nucleus, or anywhere; turned, flipped, scaled and stretched."""
        rng, size = self.rng, np.array(field.labels.shape[::-1])
        centre = rng.uniform(0, size)
        angle, zoom, stretch = int(rng.integers(4)) * math.pi / 2, 1.0, 1.0
        if not DIAMETERS[0] <= field.diameter <= DIAMETERS[1] or rng.random() < 0.75:  # the rest keep their pixels
            angle, stretch = rng.uniform(0, 2 * math.pi), rng.lognormal(0, 0.1)
            zoom = min(max(field.diameter / math.exp(rng.uniform(*np.log(DIAMETERS))), 0.4), 12)
        if len(field.centres) and rng.random() < 0.8:
            centre = field.centres[rng.integers(len(field.centres))] + rng.uniform(-0.45, 0.45, 2) * CROP * zoom
        reach = np.minimum(CROP * zoom, size) / 2
        centre = centre.clip(reach, size - reach).round()
        cos, sin = math.cos(angle), math.sin(angle)
        turn = np.array([[cos, sin], [-sin, cos]]) * [zoom * stretch, zoom / stretch * rng.choice([-1, 1])]
        places = self.grid @ torch.tensor(2 * turn / size).float() + torch.tensor(2 * centre / size - 1).float()
        level = min(max(math.floor(math.log2(zoom) + 0.3), 0), len(field.light) - 1)
        cover = torch.tensor(size / np.array(field.light[level].shape[::-1]) / 2**level).float()
        light = _sampled(field.light[level], (places + 1) * cover - 1, "bilinear")
        return light, _sampled(field.labels, places, "nearest").masked_fill_(places.abs().amax(-1) > 1, OUTSIDE)

    def _imaged(self, light: Tensor) -> Tensor:
        """``light`` with another stain, focus, lamp and camera."""
        rng = self.rng
        if rng.random() < 0.4:
            light = light.sign() * light.abs() ** rng.uniform(0.75, 1.35)
        if rng.random() < 0.1:
            light = filters.gaussian_filter(light, rng.uniform(0.6, 1.8))
        if rng.random() < 0.4:
            light = light * (self.grid @ torch.tensor(rng.normal(0, 0.3 / CROP, 2)).float()).exp()
        if rng.random() < 0.3:
            haze = filters.enlarge(torch.tensor(rng.random((3, 3))).float(), light.shape)
            light = light + rng.uniform(0, 0.9) ** 2 * haze
        if rng.random() < 0.6:
            noise = torch.randn(light.shape) * (light.clamp(min=0) * rng.uniform(0, 2) + 1).sqrt()
            light = light + math.exp(rng.uniform(math.log(0.005), math.log(0.22))) * noise
        if rng.random() < 0.05:  # hot pixels
            light = light + rng.uniform(1, 20) * (torch.rand(light.shape) < 5e-4)
        if rng.random() < 0.05:  # saturation
            light = light.clamp(max=rng.uniform(0.9, 2))
        gain = rng.lognormal(0, 0.3) if rng.random() < 0.8 else math.exp(rng.uniform(math.log(0.12), math.log(4)))
        return gain * (light + rng.normal(0, 0.02))


def _sampled(plane: Tensor, places: Tensor, mode: str) -> Tensor:
    return functional.grid_sample(plane[None, None], places[None], mode, "border", align_corners=False)[0, 0]


def _chances(labelled: list[Example]) -> np.ndarray:
    """How often each field is drawn: within its type, by the root of its number of nuclei."""
    kinds, nuclei = np.array([field.kind for field in labelled]), np.array([len(field.centres) for field in labelled])
    chances = np.sqrt(nuclei)
    for kind, fields in Counter(kinds).items():
        members = kinds == kind
        chances[members] *= (fields * nuclei[members].sum()) ** RARE_TYPE_POWER / chances[members].sum()
    return chances / chances.sum()


def with_targets(images: Tensor, labels: Tensor) -> Batch:
    """What the network should say. A nucleus that the crop cuts has the centroid of its visible part."""
    inside = labels > 0
    nucleus = (labels.clamp(min=0) * len(labels) + torch.arange(len(labels))[:, None, None]).flatten()
    area = torch.bincount(nucleus).clamp_(min=1).float()
    places = torch.meshgrid(torch.arange(float(labels.shape[1])), torch.arange(float(labels.shape[2])), indexing="ij")
    offsets = [
        (torch.bincount(nucleus, place.expand_as(labels).flatten()) / area).take(nucleus).view_as(labels) - place
        for place in places
    ]
    radius = (area / math.pi).sqrt().clamp_(min=3).take(nucleus).view_as(labels)
    edged = functional.pad(labels[None], (1, 1, 1, 1), mode="replicate")[0]
    neighbours = edged[:, :-2, 1:-1], edged[:, 2:, 1:-1], edged[:, 1:-1, :-2], edged[:, 1:-1, 2:]
    rim = torch.stack([neighbour != labels for neighbour in neighbours]).any(0) & inside
    # A small nucleus counts as much as a large one in the end, so its pixels weigh more; the ground beside it too,
    # or small nuclei would be drawn too large.
    weight = filters.maximum_filter(torch.where(inside, (10 / radius).clamp(min=1), 1), 2) * (labels != OUTSIDE)
    return Batch(
        images=images,
        inside=inside.float(),
        rim=rim.float(),
        offsets=torch.stack(offsets, 1),
        radius=radius,
        weight=weight,
    )
