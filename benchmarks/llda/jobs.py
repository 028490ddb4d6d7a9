"""Labeled LDA's jobs. The peers fit plain LDA, so those that have peers use no labels."""

import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, python_package, real_data

if TYPE_CHECKING:
    from torch import Tensor

    from hcs_torch.ops.topics.em_step import Topics

Work = Callable[[], Answer]

GIAEVER = "chemogenomics/giaever2004_hip_fitness_defect.tsv.gz"
PARSONS = "chemogenomics/parsons2006_hop_log2ratio.tsv.gz"
FUNCTIONS = "chemogenomics/mips_funcat_level1.tsv.gz"
ALPHA, SMOOTHING = 0.1, 0.01  # the peers' priors; we learn alpha
SLACK = 1e-3  # how much worse than a peer's our fit may be


def prepare_counts(folder: Path, shape: tuple[int, int], topics: int, total: int, spread: float) -> None:
    """Whole counts from the topic model, as tomotopy takes no others."""
    from hcs_torch.experiments.llda.simulate import topic_counts

    np.save(folder / "counts.npy", topic_counts(*shape, topics, total=total, spread=spread)[0])


def prepare_parsons(folder: Path) -> None:
    """Real profiles in the paper's shape and rounding. They take twice the iterations that simulated ones do."""
    import pandas as pd

    scores = pd.read_csv(real_data(PARSONS), sep="\t", index_col=0).iloc[:, :79]
    weights = (scores - scores.median()).clip(lower=0).fillna(0) ** 2
    counts = (100 * weights / weights.max()).round()
    np.save(folder / "counts.npy", counts.loc[counts.sum(axis=1).nlargest(3734).index].T.to_numpy(np.float32))


def _counts(setting: Setting) -> np.ndarray:
    return np.load(setting.folder / "counts.npy")


def _fit(counts: np.ndarray, shares: np.ndarray, beta: np.ndarray) -> float:
    """The mean log-probability of a count, under its experiment's ``shares`` of the topics ``beta`` (topics, genes)."""
    shares, beta = (part / part.sum(1, keepdims=True) for part in (shares, beta))
    hit = counts > 0
    return float(counts[hit] @ np.log((shares @ beta)[hit], dtype=np.float64) / counts.sum(dtype=np.float64))


def _fitting(counts: np.ndarray, device: str, topics: int, starts: int) -> Callable[[], "Topics"]:
    """A fit with the default settings, of counts that are on the device."""
    import torch

    from hcs_torch.experiments.llda.options import LldaOptions
    from hcs_torch.ops.topics.em_step import Corpus
    from hcs_torch.ops.topics.fit import fit_topics

    on_device, defaults = torch.from_numpy(counts).to(device), LldaOptions()
    settings = {key: getattr(defaults, key) for key in ("start", "iterations", "tolerance", "seed")}
    return lambda: fit_topics(Corpus.of(on_device), [topics], restarts=starts, **settings).models[topics]


def ours(setting: Setting, topics: int, starts: int) -> Work:
    counts = _counts(setting)
    fit = _fitting(counts, setting.device, topics, starts)

    def work() -> Answer:
        model = fit()
        return {"fit": lambda: _fit(counts, model.gamma.cpu().numpy(), model.beta.T.cpu().numpy())}

    return work


def large_fit(device: str, scale: float) -> Callable[[], "Tensor"]:
    """The fit of ``llda_large``. It gives the mean log-probability of a count, which has no order of topics."""
    import torch

    from hcs_torch.experiments.llda.simulate import topic_counts

    experiments, genes, topics = (math.ceil(size * scale**0.5) for size in (3000, 6000, 50))
    counts = topic_counts(experiments, genes, topics, total=1000, spread=0.014)[0]
    fit, weights = _fitting(counts, device, topics, 1), torch.from_numpy(counts / counts.sum()).to(device)

    def work() -> "Tensor":
        model = fit()
        return (model.shares() @ model.beta.T).log_().mul_(weights).sum()

    return work


def sklearn_lda(setting: Setting, topics: int, starts: int, iterations: int) -> Work:
    """Starts run side by side; a single one shares its E-step among the threads."""
    from joblib import Parallel, delayed
    from scipy.sparse import csr_matrix
    from sklearn.decomposition import LatentDirichletAllocation

    counts = _counts(setting)
    sparse = csr_matrix(counts)
    priors = {"doc_topic_prior": ALPHA, "topic_word_prior": SMOOTHING}
    jobs = setting.threads if starts == 1 else 1
    models = [
        LatentDirichletAllocation(topics, max_iter=iterations, n_jobs=jobs, random_state=seed, **priors)
        for seed in range(starts)
    ]

    def work() -> Answer:
        fitted = Parallel(setting.threads // jobs)(delayed(model.fit)(sparse) for model in models)
        return {"fit": lambda: max(_fit(counts, model.transform(sparse), model.components_) for model in fitted)}

    return work


def tomotopy_lda(setting: Setting, topics: int, iterations: int) -> Work:
    import tomotopy

    counts = _counts(setting)
    names = np.arange(counts.shape[1]).astype(str)

    def work() -> Answer:
        model = tomotopy.LDAModel(k=topics, alpha=ALPHA, eta=SMOOTHING, seed=0)
        for row in counts:
            model.add_doc(names.repeat(row.astype(int)).tolist())
        start = time.perf_counter()  # its input is words, and turning counts into them is left off the clock
        with warnings.catch_warnings(action="ignore"):  # that threads make it unrepeatable
            model.train(iterations, workers=setting.threads)
        seconds = time.perf_counter() - start
        beta = np.array([model.get_topic_word_dist(topic) for topic in range(topics)])
        shares = np.array([document.get_topic_dist() for document in model.docs])
        return {"seconds": seconds, "fit": _fit(counts[:, np.array(list(model.used_vocabs), int)], shares, beta)}

    return work


def _shortfall(own: Answer, theirs: Answer) -> float:
    """By what share our fit is worse than the peer's; below 0 where it is better."""
    return float(own["fit"] / theirs["fit"] - 1)


def giaever_command(setting: Setting) -> Work:
    return command(setting, "experiment=llda", f"input={real_data(GIAEVER)}", f"annotations={real_data(FUNCTIONS)}")


def prepare_compendium(folder: Path) -> None:
    """Signed scores of 6,000 genes in 3,000 experiments with 50 mechanisms, as one CSV."""
    from hcs_torch.experiments.llda.simulate import compendium
    from hcs_torch.io.write import write_table

    write_table(
        compendium(mechanisms=50, drugs=20, genes=6000, members=100).scores.reset_index(), folder / "scores.csv"
    )


def compendium_command(setting: Setting) -> Work:
    return command(setting, "experiment=llda", f"input={setting.folder / 'scores.csv'}", "topics=50")


def _peer(name: str, side: Callable[..., Work], **sizes: int) -> Peer:
    missing = python_package(name)
    return Peer(name, partial(side, **sizes), _shortfall, SLACK, missing, repeats=1)


TEN_STARTS = (partial(ours, topics=9, starts=10), (_peer("sklearn", sklearn_lda, topics=9, starts=10, iterations=30),))

JOBS = {
    "llda_small": Job(partial(prepare_counts, shape=(79, 3734), topics=9, total=2000, spread=0.1), *TEN_STARTS),
    "llda_parsons": Job(prepare_parsons, *TEN_STARTS, data=PARSONS),
    "llda_large": Job(
        partial(prepare_counts, shape=(3000, 6000), topics=50, total=1000, spread=0.014),
        partial(ours, topics=50, starts=1),
        (
            _peer("sklearn", sklearn_lda, topics=50, starts=1, iterations=10),
            _peer("tomotopy", tomotopy_lda, topics=50, iterations=80),
        ),
        repeats=3,
    ),
    "llda_giaever": Job(lambda folder: None, giaever_command, repeats=3, data=GIAEVER),
    "llda_compendium": Job(prepare_compendium, compendium_command, repeats=1),
}
GPU_JOBS = {"llda_large": large_fit}
