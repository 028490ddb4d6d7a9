"""Figures in docs/reference/phenotypes.md: ``python -m benchmarks.phenotypes.checks``. Real data needs HCS_DATA."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.job import real_data
from hcs_torch import phenotypes
from hcs_torch.experiments.phenotypes.demo import adjusted_rand
from hcs_torch.experiments.phenotypes.simulate import CONTROL, cell_screen

UNSEEN = "left aside"


def unseen_penetrance(cells: pd.DataFrame, well: str, treatment: str, control: str, **settings: Any) -> float:
    """The mean penetrance of control wells that the model never saw: a third of them, renamed, in turn."""
    cells = cells[cells[treatment] == control]
    wells, shares = np.sort(cells[well].unique()), []
    for third in range(3):
        renamed = cells.assign(**{treatment: np.where(cells[well].isin(wells[third::3]), UNSEEN, control)})
        # min_penetrance=1 only spares the clustering.
        result = phenotypes(renamed, control=control, min_penetrance=1, progress=False, **settings)
        shares.append(result.wells["penetrance"][result.wells["treatment"] == UNSEEN])
    return float(pd.concat(shares).mean())


def simulated_unseen(control_cells: int, seed: int = 0, **settings: Any) -> float:
    """The same for 100 simulated features, with about ``control_cells`` in the model."""
    wells = 30 if control_cells > 2000 else 15
    screen = cell_screen(treatments=0, control_wells=wells, cells=control_cells * 3 // (2 * wells), seed=seed)
    return unseen_penetrance(screen.cells(seed)[0].assign(treatment=CONTROL), "well", "treatment", CONTROL, **settings)


def retrieval(profiles: pd.DataFrame, treatments: pd.Series) -> float:
    """The mean average precision with which Euclidean distance finds each well's replicates among all wells."""
    from sklearn.metrics import average_precision_score, pairwise_distances

    near, same = -pairwise_distances(profiles), treatments.to_numpy()[:, None] == treatments.to_numpy()
    others = ~np.eye(len(same), dtype=bool)
    return float(
        np.mean([average_precision_score(a[own], b[own]) for a, b, own in zip(same, near, others, strict=True)])
    )


def signature_retrieval(path: Path, **settings: Any) -> float:
    """Replicate retrieval by the Hellinger distance between the treated wells' signatures over all cells."""
    signatures = phenotypes(path, signature_cells="all", progress=False, **settings).signatures
    shares = signatures.pivot(index=["treatment", "plate", "well"], columns="cluster", values="share")
    return retrieval(np.sqrt(shares), shares.index.get_level_values("treatment").to_series())


def run_twice(**design: Any) -> dict[str, float]:
    """Two independent runs of a simulated plate, against each other and the truth."""
    screen = cell_screen(**design)
    plates = [screen.cells(run) for run in (0, 1)]
    results = [phenotypes(cells, screen.layout, seed=run, progress=False) for run, (cells, _) in enumerate(plates)]
    first, second = (result.treatments.set_index("treatment")["penetrance"] for result in results)
    squares = [result.distances.set_index("treatment") for result in results]
    shared = squares[0].index.intersection(squares[1].index)
    distances = [own.loc[shared, shared].to_numpy()[np.triu_indices(len(shared), 1)] for own in squares]
    edges = [set(zip(result.edges["source"], result.edges["target"], strict=True)) for result in results]
    return {
        "penetrance R2": first.corr(second) ** 2,
        "Hellinger R": np.corrcoef(distances)[0, 1],
        "ARI": min(adjusted_rand(result, planted) for result, (_, planted) in zip(results, plates, strict=True)),
        "planted edges": len(screen.edges()),
        "found": min(len(own & screen.edges()) for own in edges),
        "false": max(len(own - screen.edges()) for own in edges),
    }


def main() -> None:
    """Print every figure."""
    for count in (200, 800, 2000, 8000, 16_000):
        shares = [
            np.mean([simulated_unseen(count, seed, boundary=kind) for seed in range(3 if count < 8000 else 1)])
            for kind in ("calibrated", "paper")
        ]
        print(f"unseen wells, {count:,} simulated control cells: {shares[0]:.1%} (boundary=paper: {shares[1]:.1%})")
    print("simulated plate, run twice:", ", ".join(f"{name} {value:.3g}" for name, value in run_twice().items()))
    for path in sorted(real_data("cells/microglia_if").glob("*.csv.gz")):
        cells = pd.read_csv(path)
        share = unseen_penetrance(cells, "Well", "Category", "Untreated")
        print(f"{path.name}: unseen wells {share:.1%}, replicate retrieval {signature_retrieval(path):.3f}")
    if (hill := real_data("cells/segmentation_quality/hill2007_cells.csv.gz")).exists():
        print(phenotypes(hill, quality_labels=hill).quality.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
