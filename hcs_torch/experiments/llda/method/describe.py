"""A model's topics and experiments as tables."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.ops.topics.profiles import nearest

PLEIOTROPIC = 0.01  # the paper's probability, to be passed in two topics
FUNCTIONS_OF_EXPERIMENT = 20  # listed; all of a catalogue like MIPS's top level
FUNCTIONS_OF_GENE = 3
NAMED_GENES = 5  # in the one-line description of a topic


def describe_topics(model: LldaModel) -> dict[str, pd.DataFrame]:
    """Each topic's genes and functions, and the genes that several topics share."""
    order = np.argsort(-model.beta.T, axis=1, kind="stable")
    genes = _ranked("topic", model.topics, "gene", model.genes, order, np.take_along_axis(model.beta.T, order, 1))
    if not model.genes.equals(model.identifiers):
        genes["id"] = model.identifiers.astype(str).take(order.ravel())
    topics = pd.DataFrame(
        {
            "topic": model.topics,
            "share": model.shares.mean(0),
            "experiments": np.bincount(model.shares.argmax(1), minlength=len(model.topics)),
            "alpha": model.alpha,
            "genes": [", ".join(model.genes[top]) for top in order[:, :NAMED_GENES]],
        }
    )
    tables = {"topics": topics, "topic_genes": genes, "pleiotropic": _pleiotropic(model)}
    if len(model.functions):
        tables["topic_functions"] = _functions("topic", model.topics, model.eta.T, model, len(model.functions))
        topics["function"] = model.functions[model.eta.argmax(0)]
    return tables


def gene_functions(model: LldaModel, annotated: np.ndarray) -> pd.DataFrame:
    """The likeliest functions of every gene, those without an annotation first, and of these the heaviest first."""
    joint = model.beta * model.shares.mean(0)
    weight = joint.sum(1)
    order = np.lexsort((-weight, annotated))
    given = (joint / weight[:, None]).astype(np.float32)[order]
    table = _functions("gene", model.genes[order], given @ model.eta.T, model, FUNCTIONS_OF_GENE)
    each = len(table) // len(order)
    about = {"annotated": annotated[order], "topic": given.argmax(1) + 1, "weight": weight[order]}
    return table.assign(**{name: values.repeat(each) for name, values in about.items()})


def describe_experiments(
    model: LldaModel, names: pd.Index, shares: Tensor, new: bool, neighbours: int
) -> dict[str, pd.DataFrame]:
    """The topics, functions and nearest experiments of the model's own experiments, or of ``new`` ones."""
    index, similarity = nearest(shares, torch.tensor(model.shares).to(shares) if new else None, neighbours)
    close = _ranked("experiment", names, "neighbour", model.experiments, index.cpu().numpy(), similarity.cpu().numpy())
    close = close.rename(columns={"probability": "similarity"})
    theta, first = shares.cpu().numpy(), close[close["rank"] == 1]
    experiments = pd.DataFrame({"experiment": names, "topic": theta.argmax(1) + 1, "share": theta.max(1)})
    experiments = experiments.assign(nearest=first["neighbour"].to_numpy(), similarity=first["similarity"].to_numpy())
    long = {"experiment": names.repeat(theta.shape[1]), "topic": np.tile(model.topics, len(names))}
    tables = {"experiments": experiments, "experiment_topics": pd.DataFrame({**long, "share": theta.ravel()})}
    if len(model.functions):
        functions = _functions("experiment", names, theta @ model.eta.T, model, FUNCTIONS_OF_EXPERIMENT)
        experiments["function"] = functions.loc[functions["rank"] == 1, "function"].to_numpy()
        tables["experiment_functions"] = functions
    return {**tables, "neighbours": close}


def _pleiotropic(model: LldaModel) -> pd.DataFrame:
    inside = model.beta > PLEIOTROPIC
    rows = np.flatnonzero(inside.sum(1) > 1)
    table = pd.DataFrame(
        {
            "gene": model.genes[rows],
            "topic_count": inside[rows].sum(1),
            "topics": pd.Index([", ".join(map(str, model.topics[row])) for row in inside[rows]], dtype=object),
            "probability": (model.beta * inside)[rows].sum(1),
        }
    )
    return table.sort_values(["topic_count", "probability"], ascending=False, kind="stable", ignore_index=True)


def _functions(key: str, names: pd.Index, probability: np.ndarray, model: LldaModel, most: int) -> pd.DataFrame:
    """The ``most`` likely functions of each row, and their enrichment over the whole compendium's."""
    values, order = (part.numpy() for part in torch.tensor(probability).topk(min(most, len(model.functions))))
    table = _ranked(key, names, "function", model.functions, order, values)
    return table.assign(enrichment=(values / (model.eta @ model.shares.mean(0))[order]).ravel())


def _ranked(
    key: str, names: pd.Index, item: str, items: pd.Index, order: np.ndarray, values: np.ndarray
) -> pd.DataFrame:
    """A long table of the ``items`` at ``order`` (names, ranks), and their ``values``."""
    ranks = np.arange(1, order.shape[1] + 1)
    return pd.DataFrame(
        {
            key: (names.astype(str) if names.dtype == object else names).repeat(len(ranks)),
            item: items.astype(str).take(order.ravel()),
            "rank": np.tile(ranks, len(names)),
            "probability": values.ravel(),
        }
    )
