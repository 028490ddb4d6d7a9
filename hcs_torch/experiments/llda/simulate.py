"""A chemogenomic compendium with planted mechanisms, and counts drawn from the topic model itself."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

FUNCTIONS = (
    *("sterol synthesis", "folate metabolism", "rRNA processing", "DNA repair", "cell wall", "cytoskeleton"),
    *("translation", "protein folding", "vesicle traffic", "respiration", "signalling", "transcription"),
)
ANNOTATED = 0.75  # of the genes, as in yeast
PUMPS = 3  # pleiotropic genes: each protects against two mechanisms


@dataclass
class Compendium:
    """Inputs for Labeled LDA, and the truth behind them."""

    scores: pd.DataFrame  # genes x experiments, signed; high is sensitive
    annotations: dict[str, list[str]]  # genes by function
    effects: pd.DataFrame  # genes x mechanisms; a mechanism's largest is its target
    mechanism: pd.Series  # the main one of each experiment that has any
    pleiotropic: list[str]
    swapped: str  # a replicate that got the wrong drug
    inert: str  # an experiment with no effect


def compendium(
    *,
    mechanisms: int = 6,
    drugs: int = 3,
    replicates: int = 3,
    genes: int = 2000,
    members: int = 30,
    effect: float = 14.0,
    seed: int = 0,
) -> Compendium:
    """Simulate ``drugs`` for each of ``mechanisms``, of uneven potency and each with a weak second mechanism.

    A mechanism sensitises ``members`` genes, most of one function. ``effect`` is its target's, in units of the noise.
    """
    rng = np.random.default_rng(seed)
    names = pd.Index([f"GENE{number + 1:0{len(str(genes))}}" for number in range(genes)], name="gene")
    shuffled = rng.permutation(genes)
    sensitised, pumps = (
        shuffled[: mechanisms * members].reshape(mechanisms, members),
        shuffled[-min(PUMPS, mechanisms) :],
    )
    effects = np.zeros((genes, mechanisms))
    effects[sensitised, np.arange(mechanisms)[:, None]] = effect * np.r_[1, np.geomspace(0.7, 0.25, members - 1)]
    for at, pump in enumerate(pumps):
        effects[pump, [at, (at + 1) % mechanisms]] = 0.6 * effect

    main = np.arange(mechanisms).repeat(drugs)
    action = np.eye(mechanisms)[main] + 0.3 * np.eye(mechanisms)[rng.integers(0, mechanisms, len(main))]
    drug = np.arange(len(main)).repeat(replicates)
    columns = [f"drug{number + 1:02}_rep{at % replicates + 1}" for at, number in enumerate(drug)]
    drug[0] = len(main) - 1
    signal = effects @ action[drug].T * rng.uniform(0.8, 1.3, len(main))[drug]
    scores = np.c_[signal, np.zeros(genes)] + rng.standard_normal((genes, len(drug) + 1))

    function = rng.integers(0, len(FUNCTIONS), (2, genes))
    typical = np.arange(mechanisms)[:, None] % len(FUNCTIONS)
    function[0, sensitised] = np.where(rng.random(sensitised.shape) < 0.85, typical, function[0, sensitised])
    function[1, rng.random(genes) < 0.7] = -1
    function[:, rng.random(genes) > ANNOTATED] = -1
    planted = np.array([f"mechanism {number + 1}" for number in range(mechanisms)])
    return Compendium(
        scores=pd.DataFrame((0.25 * scores).round(4), names, [*columns, "solvent"]),
        annotations={name: names[(function == at).any(0)].tolist() for at, name in enumerate(FUNCTIONS)},
        effects=pd.DataFrame(effects, names, planted),
        mechanism=pd.Series(planted[main[drug]], columns),
        pleiotropic=sorted(names[pumps]),
        swapped=columns[0],
        inert="solvent",
    )


def topic_counts(
    experiments: int,
    genes: int,
    topics: int,
    *,
    total: int = 1000,
    alpha: float = 0.1,
    spread: float = 0.02,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Counts (experiments, genes) of ``total`` each, and the topics (topics, genes) that they were drawn from.

    ``alpha`` and ``spread`` are the Dirichlet parameters of the shares and of the topics.
    """
    rng = np.random.default_rng(seed)
    beta = rng.dirichlet(np.full(genes, spread), topics)
    shares = rng.dirichlet(np.full(topics, alpha), experiments)
    return rng.multinomial(total, shares @ beta).astype(np.float32), beta
