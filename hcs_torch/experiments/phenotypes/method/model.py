"""What a run has learnt, which is all that scoring later plates needs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.phenotypes.method.cells import Scale
from hcs_torch.ops.density.mixture import Mixture
from hcs_torch.ops.density.pca import Components
from hcs_torch.ops.density.svm import Boundary


class ControlModel(NamedTuple):
    """The boundary round the control cells."""

    features: list[str]
    boundary: Boundary
    cut: float  # cells that score lower are outside
    scale: Scale  # (1, features): the mean over the plates, for later ones that have no controls
    doubt: str  # why no hit may be called, if that is so


class ClusterModel(NamedTuple):
    """The phenotypes."""

    components: Components
    mixture: Mixture
    cluster: Tensor  # of each of the mixture's components, from 1 by size; 0 for one that was dropped


class Examples(NamedTuple):
    """Labelled cells. The forest is grown from them again, since only a pickle could hold scikit-learn's own."""

    features: list[str]
    values: np.ndarray  # (cells, features)
    good: np.ndarray


@dataclass
class PhenotypeModel:
    """A run's models, with the settings that made them."""

    control: ControlModel
    clusters: ClusterModel | None
    examples: Examples | None
    settings: dict[str, Any]

    def parts(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The model as arrays, and as what JSON holds."""
        groups: list[Any] = [self.control.boundary, self.control.scale, *(self.clusters or ())[:2]]
        tensors = {f"{type(group).__name__}.{key}": part for group in groups for key, part in group._asdict().items()}
        tensors |= {"cluster": self.clusters.cluster} if self.clusters else {}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        features, _, cut, _, doubt = self.control
        details: dict[str, Any] = {"features": features, "cut": cut, "doubt": doubt, "settings": self.settings}
        if self.examples:
            arrays |= {"examples": self.examples.values, "good": self.examples.good}
            details["quality_features"] = self.examples.features
        return arrays, details

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], details: dict[str, Any], device: torch.device) -> "PhenotypeModel":
        """The model that gave these :meth:`parts`, on ``device``."""

        def group(kind: Any) -> Any:
            return kind(*(torch.tensor(arrays[f"{kind.__name__}.{key}"], device=device) for key in kind._fields))

        control = ControlModel(
            features=details["features"],
            boundary=group(Boundary),
            cut=details["cut"],
            scale=group(Scale),
            doubt=details["doubt"],
        )
        clusters = examples = None
        if "cluster" in arrays:
            clusters = ClusterModel(group(Components), group(Mixture), torch.tensor(arrays["cluster"], device=device))
        if "examples" in arrays:
            examples = Examples(details["quality_features"], arrays["examples"], arrays["good"])
        return cls(control, clusters, examples, details["settings"])

    def to(self, device: torch.device) -> "PhenotypeModel":
        """A copy on ``device``."""
        return self.of(*self.parts(), device)
