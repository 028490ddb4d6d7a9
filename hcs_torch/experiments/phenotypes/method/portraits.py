"""What hits look like beside the controls, whether or not their cells form clusters."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.experiments.phenotypes.method.cells import Cells, some_rows
from hcs_torch.experiments.phenotypes.method.clusters import Z_CLIP
from hcs_torch.experiments.phenotypes.method.controls import Scored
from hcs_torch.ops.density.pca import principal_components

LISTED_FEATURES = 6  # of each treatment
PICTURED_HITS, EXAMPLES = 24, 8  # treatments whose cells are shown, and the cells of each
PROJECTED_CELLS = 900  # of the controls, and as many of the hits
GRID, ORDINARY_CELLS = 36, 5  # points along an axis; control cells that lend the grid their other directions


class Projection(NamedTuple):
    """Cells in their first two principal components, and the boundary in that plane."""

    cells: pd.DataFrame  # x, y, treatment, is_control and outside
    x: np.ndarray
    y: np.ndarray
    score: np.ndarray  # (y, x) below 0 is outside, for a cell that is ordinary in all other directions


def treatment_features(well_means: pd.DataFrame, wells: pd.DataFrame) -> pd.DataFrame:
    """The features in which each treatment's cells lie furthest from its plates' controls, in SDs of control cells."""
    is_control = wells["role"] == CONTROL
    usual = well_means[is_control].groupby(wells["plate"]).median().reindex(wells["plate"]).fillna(0)
    means = (well_means - usual.to_numpy())[~is_control].groupby(wells["treatment"]).mean().dropna()
    furthest = np.argsort(-np.abs(means.to_numpy()), axis=1, kind="stable")[:, :LISTED_FEATURES]
    return pd.DataFrame(
        {
            "treatment": means.index.repeat(furthest.shape[1]),
            "feature": means.columns.take(furthest.ravel()),
            "rank": np.tile(np.arange(1, furthest.shape[1] + 1), len(means)),
            "mean_z": np.take_along_axis(means.to_numpy(), furthest, 1).ravel(),
        }
    )


def example_cells(cells: Cells, scored: Scored, hits: pd.Series, seed: int) -> pd.DataFrame:
    """Control cells from inside the boundary, then cells from outside it for each of the first ``hits``, at random."""
    outside, wells = scored.scores < scored.model.cut, cells.wells
    controls = cells.rows(wells["role"] == CONTROL)
    pictured = pd.Index(hits[:PICTURED_HITS]).get_indexer(wells["treatment"])
    unusual = cells.rows(pictured >= 0)
    unusual = unusual[outside[unusual]]
    hit = pictured[cells.well[unusual]]
    groups = [controls[~outside[controls]], *(unusual[hit == at] for at in range(pictured.max() + 1))]
    rows = np.concatenate([some_rows(group, EXAMPLES, seed) for group in groups])
    return cells.names(rows).assign(outside=outside[rows])


def project(cells: Cells, scored: Scored, hits: pd.Series, seed: int) -> Projection | None:
    """Control cells and those of the ``hits``, or of all treatments if there is none, with the boundary round them."""
    model, is_control = scored.model, cells.wells["role"] == CONTROL
    treated = cells.wells["treatment"].isin(hits) if len(hits) else ~is_control
    controls, others = (some_rows(cells.rows(wells), PROJECTED_CELLS, seed) for wells in (is_control, treated))
    if not len(controls):
        return None
    rows = np.concatenate([controls, others])
    z = cells.z(rows, model.features, scored.scale).clamp_(-Z_CLIP, Z_CLIP)
    components = principal_components(z, 2.0, 2)
    if len(components.axes) < 2:
        return None
    points = components.project(z)
    rest = (z - points @ components.axes)[: len(controls)]
    by_distance = torch.linalg.vector_norm(rest - rest.mean(0), dim=1).argsort(stable=True)
    ordinary = rest[by_distance[len(rest) // 2 :][:ORDINARY_CELLS]]
    places = points.cpu().numpy()
    centre, reach = places[: len(controls)].mean(0), 3 * np.sqrt(len(model.features))
    low, high = np.fmax(places.min(0) - 1, centre - reach), np.fmin(places.max(0) + 1, centre + reach)
    x, y = np.linspace(low, high, GRID, dtype=np.float32).T
    grid = torch.tensor(np.stack(np.meshgrid(x, y), 2).reshape(-1, 2), device=z.device) @ components.axes
    score = model.boundary.score((grid + ordinary[:, None]).flatten(0, 1)).view(-1, GRID, GRID).mean(0) - model.cut
    table = pd.DataFrame(places, columns=["x", "y"]).assign(
        treatment=cells.wells["treatment"].to_numpy()[cells.well[rows]],
        is_control=np.arange(len(rows)) < len(controls),
        outside=scored.scores[rows] < model.cut,
    )
    return Projection(table, x, y, score.cpu().numpy())
