"""A small valid call of every public op: its tensor arguments, its other ones, and some values that it must refuse."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    tensors: dict
    settings: dict
    refused: dict


rng = np.random.default_rng(0)
normal = rng.standard_normal
x = normal((90, 4))
blobs = np.kron(rng.permutation(18).reshape(2, 3, 3) * 3, np.ones((5, 6), int)) * (rng.random((2, 15, 18)) < 0.9)
doses = np.geomspace(0.01, 100, 12)
guides = np.random.default_rng(1).choice(list(b"ACGT"), (6, 20))

CASES = {
    "adjust_p_values": Case({"p": rng.random((3, 40))}, {}, {"method": "hb"}),
    "dose_response": Case(
        {"dose": doses, "response": 100 / (1 + doses**1.3) + np.sin(np.arange(36)).reshape(3, 12)}, {}, {}
    ),
    "driger": Case(
        {"values": normal((3, 150)), "gene": np.arange(150) // 3}, {"draws": 200}, {"weighting": "rnak", "draws": 0}
    ),
    "enrichment": Case(
        {"scores": normal((2, 200)), "gene_sets": rng.random((5, 200)) < 0.03},
        {"permutations": 50},
        {"permutations": 3, "seed": -1},
    ),
    "gaussian_mixture": Case(
        {"x": x + 6 * (np.arange(90) < 40)[:, None]}, {"components": [1, 2]}, {"components": 91, "ridge": 0}
    ),
    "labeled_lda": Case(
        {
            "counts": np.kron(np.eye(2), np.ones((3, 10))) * rng.gamma(9, 1, (6, 20)),
            "labels": rng.random((20, 3)) < 0.3,
        },
        {"topics": 2, "restarts": 1, "iterations": 10},
        {"topics": 2.5, "label_weight": -1},
    ),
    "lasso_cv": Case(
        {"x": x, "labels": x.T[:2] + normal((2, 90)) > 0, "lambdas": np.array([0.1, 0.03])},
        {"folds": 3},
        {"folds": 1, "patience": 0},
    ),
    "match_guides": Case(
        {"reads": np.hstack([guides[:, :1], guides]), "guides": guides},
        {"offsets": [0, 1]},
        {"mismatches": 2, "offsets": [-1], "before": "XYZ"},
    ),
    "mean_average_precision": Case({"profiles": x, "treatment": np.arange(90) % 10 - 1}, {}, {}),
    "motif_sites": Case(
        {"windows": np.arange(600).reshape(200, 3) ** 2 % 7, "matrices": np.sin(np.arange(36.0)).reshape(2, 3, 6)},
        {"percent": 30},
        {"percent": 101},
    ),
    "object_features": Case({"labels": blobs, "images": rng.random(blobs.shape)}, {}, {"grey_range": (1, 0)}),
    "one_class_svm": Case({"x": x}, {"nu": 0.2}, {"nu": 1}),
    "pareto_score": Case(
        {"effect": normal((2, 30)), "variance": rng.random((2, 30)) + 0.1, "active": rng.integers(0, 5, (2, 30))},
        {},
        {"rule": "exact"},
    ),
    "position_effects": Case(
        {
            "values": normal((2, 192)) + np.arange(192) % 12,
            "plate": np.arange(192) // 96,
            "row": np.arange(192) // 12 % 8,
            "column": np.arange(192) % 12,
            "treatment": np.arange(192),
        },
        {},
        {},
    ),
    "signature_distances": Case(
        {"profiles": normal((5, 60)), "others": normal((3, 60))}, {"n_up": 8, "n_down": 5}, {"n_up": 56, "n_down": True}
    ),
}
