"""The core algorithms for PyTorch users: tensors in and out, on the CPU or a GPU.

Each function checks its arguments, leaves them unchanged, computes on their device in full precision, and may be
called from several threads at once. None is differentiable.
"""

from hcs_torch.functional.curves import dose_response
from hcs_torch.functional.density import gaussian_mixture, one_class_svm
from hcs_torch.functional.lasso import lasso_cv
from hcs_torch.functional.morphology import object_features
from hcs_torch.functional.motifs import motif_sites
from hcs_torch.functional.plates import position_effects
from hcs_torch.functional.pooled import pareto_score
from hcs_torch.functional.profiles import mean_average_precision
from hcs_torch.functional.ranking import adjust_p_values, driger, enrichment
from hcs_torch.functional.reads import match_guides
from hcs_torch.functional.signatures import signature_distances
from hcs_torch.functional.topics import labeled_lda

__all__ = [
    "adjust_p_values",
    "dose_response",
    "driger",
    "enrichment",
    "gaussian_mixture",
    "labeled_lda",
    "lasso_cv",
    "match_guides",
    "mean_average_precision",
    "motif_sites",
    "object_features",
    "one_class_svm",
    "pareto_score",
    "position_effects",
    "signature_distances",
]
