"""A model's topics and experiments as tables."""

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.llda.method.model import LldaModel

PLEIOTROPIC = 0.01  # the paper's probability, to be passed in two topics
FUNCTIONS_OF_EXPERIMENT = 20  # listed; all of a catalogue like MIPS's top level
FUNCTIONS_OF_GENE = 3
NAMED_GENES = 5  # in the one-line description of a topic


def describe_topics(model: LldaModel) -> dict[str, pd.DataFrame]:
    """Each topic's genes and functions, and the genes that several topics share."""
    order = np.argsort(-model.beta.T, axis=1, kind="stable")
    genes = ranked("topic", model.topics, "gene", model.genes, order, np.take_along_axis(model.beta.T, order, 1))
    if not model.genes.equals(model.identifiers):
        genes["id"] = model.identifiers.astype(str).take(order.ravel())
    topics = pd.DataFrame(
        {
            "topic": model.topics,
            "share": model.topic_shares,
            "experiments": np.bincount(model.topic, minlength=len(model.topics) + 1)[1:],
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
    joint = model.beta * model.topic_shares
    weight = joint.sum(1)
    order = np.lexsort((-weight, annotated))
    given = (joint / weight[:, None]).astype(np.float32)[order]
    table = _functions("gene", model.genes[order], given @ model.eta.T, model, FUNCTIONS_OF_GENE)
    each = len(table) // len(order)
    about = {"annotated": annotated[order], "topic": given.argmax(1) + 1, "weight": weight[order]}
    return table.assign(**{name: values.repeat(each) for name, values in about.items()})


def describe_shares(model: LldaModel, names: pd.Index, shares: np.ndarray) -> dict[str, pd.DataFrame]:
    """The topic ``shares`` (experiments, topics) as a long table, and the functions that they predict."""
    long = {"experiment": names.repeat(shares.shape[1]), "topic": np.tile(model.topics, len(names))}
    tables = {"experiment_topics": pd.DataFrame({**long, "share": shares.ravel()})}
    if len(model.functions):
        predicted = shares @ model.eta.T
        tables["experiment_functions"] = _functions("experiment", names, predicted, model, FUNCTIONS_OF_EXPERIMENT)
    return tables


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
    table = ranked(key, names, "function", model.functions, order, values)
    return table.assign(enrichment=(values / (model.eta @ model.topic_shares)[order]).ravel())


def ranked(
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
