"""Clusters of genes that moved alike in every sample, as those of a sub-pool do wherever they stand in the table.

A cluster is a peak in the genes' density that a valley parts from every higher one. The unit of distance is the noise
of a gene's mean, which the differences among its guides show.
"""

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, robust_sd

AXES = 3  # principal components: with more, a ball holds too few genes to measure the density
RADIUS, SLAB = 1.5, 0.7  # of that ball, and of one along a single axis: each takes in half of a cluster
STARTS, COUNTED = 96, 8192  # genes from which peaks are climbed, and as many outlying ones; and genes that are counted
STEPS = 3  # of that climb, and of assigning the genes
VALLEY = 0.7  # of the genes around a peak: no more may lie on the way to a higher one, or it is only a shoulder
SURE = 3.0  # standard errors by which they must be fewer
GOLDEN = (5**0.5 - 1) / 2
HIT_SDS = 3.5  # a gene so far from a cluster may be a hit of it
TAIL_POWER = 3  # beyond that, the density falls only by this power of the distance, and the gene's depth says more


def clusters_of(base: Tensor, ratios: Tensor, gene: Tensor, tested: Tensor, fewest: int) -> Tensor:
    """Each gene's cluster, from the guides' log ``ratios`` (samples, guides) to their log counts in the ``base``.

    Clusters have ``fewest`` ``tested`` guides or more, and are numbered along the first principal component.

    >>> gene = torch.arange(800) // 4
    >>> ratios = torch.randn(2, 800, generator=torch.Generator().manual_seed(0)) + 8 * (gene % 3)
    >>> clusters_of(ratios[0].sin(), ratios, gene, gene >= 0, 200).bincount().sort().values
    tensor([66, 67, 67])
    """
    genes = Segments.of(gene)
    points, sizes = _in_units_of_noise(ratios, gene, genes), genes.sum(tested[None])[0]
    centres = _peaks(points, RADIUS)
    if len(centres) > 1:
        nearest = torch.cdist(points, centres).argmin(1)
        centres = torch.cat([_twins(points[nearest == at], centre) for at, centre in enumerate(centres)])
    nearest = torch.cdist(points, centres).argmin(1)
    centres = centres[torch.bincount(nearest, sizes.double(), len(centres)) >= fewest]
    if len(centres) < 2:
        return torch.zeros_like(nearest)
    return _assigned(points, genes.mean(base[None])[0].float().nan_to_num_(), centres[centres[:, 0].argsort()])


def _in_units_of_noise(ratios: Tensor, gene: Tensor, genes: Segments) -> Tensor:
    """The genes' mean ratios (genes, axes); all 0 if no gene has two guides."""
    means = genes.mean(ratios)
    residuals = (ratios - take(means, gene)).nan_to_num_().double()
    freedom = len(gene) - means.shape[1]
    variances, axes = torch.linalg.eigh(residuals @ residuals.T * means.shape[1] / (len(gene) * max(freedom, 1)))
    points = (means - median(means)[:, None]).nan_to_num_().double().T @ axes
    points *= variances.rsqrt().where(variances > 1e-9, 0)
    return (points @ _principal_axes(points)[:, :AXES]).float()


def _principal_axes(points: Tensor) -> Tensor:
    return torch.linalg.eigh(points.T @ points).eigenvectors.flip(1)


def _twins(points: Tensor, centre: Tensor) -> Tensor:
    """The peaks along a cluster's longest axis. A slab holds more genes than a ball, and so shows a slighter valley."""
    points = points[(points - centre).norm(dim=1) < 2 * HIT_SDS]
    middle = points.mean(0)
    axis = _principal_axes(points - middle)[:, :1]
    peaks = _peaks((points - middle) @ axis, SLAB)
    return middle + peaks @ axis.T if len(peaks) > 1 else centre[None]


def _peaks(points: Tensor, radius: float) -> Tensor:
    """The places (peaks, axes) to which mean shift leads, the highest first."""
    counted = _spaced(points, COUNTED)
    squares = counted.square().sum(1)

    def around(places: Tensor) -> Tensor:
        """1 for each counted gene in the ball. The distance is expanded into a product, which is quicker."""
        return torch.addmm(squares, places, counted.T, alpha=-2).lt_(radius**2 - places.square().sum(1, keepdim=True))

    places = torch.cat([_spaced(points, STARTS), _spaced(points[points.norm(dim=1) > HIT_SDS], STARTS)])
    for _ in range(STEPS):
        near = around(places)
        places = (near @ counted + places) / (near.sum(1, keepdim=True) + 1)
    heights, peaks = around(places).sum(1), []
    while len(places):
        peaks.append(places[heights.argmax()])
        way = peaks[-1] - places
        share = (2 * radius / way.norm(dim=1, keepdim=True)).clamp_(max=0.5)  # midway, a third peak may lie
        valley = torch.minimum(around(places + way / 2).sum(1), around(places + way * share).sum(1))
        apart = (valley < VALLEY * heights) & (heights - valley > SURE * (heights + valley).sqrt())
        places, heights = places[apart], heights[apart]
    return torch.stack(peaks)


def _spaced(points: Tensor, most: int) -> Tensor:
    """Up to ``most`` of the ``points``. The steps are uneven, as sub-pools may take turns in the table."""
    if len(points) <= most:
        return points
    return points[(torch.arange(most, dtype=torch.float64, device=points.device) * GOLDEN % 1 * len(points)).long()]


def _assigned(points: Tensor, depth: Tensor, centres: Tensor) -> Tensor:
    """The likeliest cluster of each gene, numbered without gaps."""
    features, cluster = torch.cat([depth[None], points.T]), torch.cdist(points, centres).argmin(1)
    for _ in range(STEPS):
        _, cluster, sizes = cluster.unique(return_inverse=True, return_counts=True)
        centres = torch.stack([median(features[:, cluster == at]) for at in range(len(sizes))])
        spread = robust_sd(features - centres[cluster].T).clamp_(min=1e-6)
        squares = ((features - centres[..., None]) / spread[:, None]).square_()
        distance, edge = squares[:, 1:].sum(1), HIT_SDS**2 + points.shape[1] - 1
        distance = distance.where(distance < edge, edge + TAIL_POWER * (distance / edge).log())
        cluster = (squares[:, 0] + distance - 2 * sizes.log()[:, None]).argmin(0)
    return cluster.unique(return_inverse=True)[1]
