"""Labeled LDA's jobs. The peers fit plain LDA, so those that have peers use no labels."""

import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.agreement import Agreement
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package, real_data, real_input

if TYPE_CHECKING:
    from torch import Tensor

    from hcs_torch.ops.topics.em_step import Topics

GIAEVER = "chemogenomics/giaever2004_hip_fitness_defect.tsv.gz"
PARSONS = "chemogenomics/parsons2006_hop_log2ratio.tsv.gz"
FUNCTIONS = "chemogenomics/mips_funcat_level1.tsv.gz"
ALPHA, SMOOTHING = 0.1, 0.01  # the peers' priors; we learn alpha
SLACK = 1e-3  # how much worse than a peer's our fit may be
LEAD = 0.05  # and how much better: a peer that is further behind has not done the job
TINY_TOPICS, TINY_STARTS, TINY_SHAPE = 3, 2, (24, 300)


def prepare_counts(setting: Setting, shape: tuple[int, int], topics: int, total: int, spread: float) -> None:
    """Whole counts from the topic model, as tomotopy takes no others."""
    from hcs_torch.experiments.llda.simulate import topic_counts

    shape, topics = setting.size((shape, topics), tiny=(TINY_SHAPE, TINY_TOPICS))
    np.save(setting.folder / "counts.npy", topic_counts(*shape, topics, total=total, spread=spread)[0])


def prepare_parsons(setting: Setting) -> None:
    """Real profiles in the paper's shape and rounding. They take twice the iterations that simulated ones do."""
    import pandas as pd

    experiments, genes = setting.size((79, 3734), tiny=TINY_SHAPE)
    scores = pd.read_csv(real_data(PARSONS), sep="\t", index_col=0).iloc[:, :experiments]
    weights = (scores - scores.median()).clip(lower=0).fillna(0) ** 2
    counts = (100 * weights / weights.max()).round()
    busiest = counts.sum(axis=1).nlargest(genes).index
    np.save(setting.folder / "counts.npy", counts.loc[busiest].T.to_numpy(np.float32))


def _counts(setting: Setting) -> np.ndarray:
    return np.load(setting.folder / "counts.npy")


def _log_probability(counts: np.ndarray, shares: np.ndarray, beta: np.ndarray) -> float:
    """The mean log-probability of a count, under its experiment's ``shares`` of the topics ``beta`` (topics, genes)."""
    shares, beta = (part / part.sum(1, keepdims=True) for part in (shares, beta))
    hit = counts > 0
    return float(counts[hit] @ np.log((shares @ beta)[hit], dtype=np.float64) / counts.sum(dtype=np.float64))


def _fitting(counts: np.ndarray, device: str, topics: int, starts: int) -> Callable[[], "Topics"]:
    """A fit from seeded starts, of counts that are on the device."""
    import torch

    from hcs_torch.experiments.llda.options import LldaOptions
    from hcs_torch.ops.topics.em_step import Corpus
    from hcs_torch.ops.topics.fit import fit_topics

    on_device, defaults = torch.from_numpy(counts).to(device), LldaOptions()
    settings = {key: getattr(defaults, key) for key in ("iterations", "tolerance", "seed")}
    return lambda: fit_topics(Corpus.of(on_device), [topics], restarts=starts, start="seeded", **settings).models[
        topics
    ]


def our_lda(setting: Setting, topics: int, starts: int) -> Work:
    counts = _counts(setting)
    fit = _fitting(counts, setting.device, *setting.size((topics, starts), tiny=(TINY_TOPICS, TINY_STARTS)))

    def work() -> Answer:
        model = fit()
        return {"fit": lambda: _log_probability(counts, model.gamma.cpu().numpy(), model.beta.T.cpu().numpy())}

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
    topics, starts, iterations = setting.size((topics, starts, iterations), tiny=(TINY_TOPICS, TINY_STARTS, 30))
    sparse = csr_matrix(counts)
    priors = {"doc_topic_prior": ALPHA, "topic_word_prior": SMOOTHING}
    jobs = setting.threads if starts == 1 else 1
    models = [
        LatentDirichletAllocation(topics, max_iter=iterations, n_jobs=jobs, random_state=seed, **priors)
        for seed in range(starts)
    ]

    def work() -> Answer:
        fitted = Parallel(setting.threads // jobs)(delayed(model.fit)(sparse) for model in models)
        return {
            "fit": lambda: max(_log_probability(counts, model.transform(sparse), model.components_) for model in fitted)
        }

    return work


def tomotopy_lda(setting: Setting, topics: int, iterations: int) -> Work:
    import tomotopy

    counts, topics = _counts(setting), setting.size(topics, tiny=TINY_TOPICS)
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
        return {
            "seconds": seconds,
            "fit": _log_probability(counts[:, np.array(list(model.used_vocabs), int)], shares, beta),
        }

    return work


def _shortfall(ours: np.ndarray, theirs: np.ndarray) -> float:
    """By what share our fit is worse than the peer's: below 0 where it is better, infinite if too much so."""
    shortfall = float(ours / theirs - 1)
    return shortfall if shortfall > -LEAD else np.inf


def giaever_command(setting: Setting) -> Work:
    scores = real_input(setting, GIAEVER, tiny_step=10)
    shortcuts = setting.size((), tiny=(f"topics={TINY_TOPICS}", "sensitive=high"))
    return command(setting, "experiment=llda", f"input={scores}", f"annotations={real_data(FUNCTIONS)}", *shortcuts)


def prepare_compendium(setting: Setting, **design: int) -> None:
    """Signed scores of 6,000 genes, of which 100 respond to each mechanism, as one CSV."""
    from hcs_torch.experiments.llda.simulate import compendium
    from hcs_torch.io.write import write_table

    sizes = setting.size({"genes": 6000, "members": 100, **design}, tiny={"mechanisms": TINY_TOPICS, "genes": 400})
    write_table(compendium(**sizes).scores.reset_index(), setting.folder / "scores.csv")


def compendium_command(setting: Setting, topics: int | None = None) -> Work:
    given = [f"topics={setting.size(topics, tiny=TINY_TOPICS)}"] if topics else []
    return command(setting, "experiment=llda", f"input={setting.folder / 'scores.csv'}", *given)


def _peer(name: str, side: Callable[..., Work], **sizes: int) -> Peer:
    return Peer(
        name=name,
        side=partial(side, **sizes),
        agreements=(Agreement("fit", _shortfall, SLACK),),
        threaded=True,
        missing=python_package(name),
        repeats=1,
    )


_ten_starts = partial(
    Job,
    ours=partial(our_lda, topics=9, starts=10),
    peers=(_peer("sklearn", sklearn_lda, topics=9, starts=10, iterations=30),),
)

JOBS = {
    "llda_small": _ten_starts(prepare=partial(prepare_counts, shape=(79, 3734), topics=9, total=2000, spread=0.1)),
    "llda_parsons": _ten_starts(prepare=prepare_parsons, data=(PARSONS,)),
    "llda_large": Job(
        prepare=partial(prepare_counts, shape=(3000, 6000), topics=50, total=1000, spread=0.014),
        ours=partial(our_lda, topics=50, starts=1),
        peers=(
            _peer("sklearn", sklearn_lda, topics=50, starts=1, iterations=10),
            _peer("tomotopy", tomotopy_lda, topics=50, iterations=80),
        ),
        repeats=3,
    ),
    "llda_giaever": Job(ours=giaever_command, repeats=3, data=(GIAEVER, FUNCTIONS)),
    "llda_800": Job(
        prepare=partial(prepare_compendium, mechanisms=20, drugs=20, replicates=2), ours=compendium_command, repeats=3
    ),
    "llda_compendium": Job(
        prepare=partial(prepare_compendium, mechanisms=50, drugs=20),
        ours=partial(compendium_command, topics=50),
        repeats=1,
    ),
}
GPU_JOBS = {"llda_large": large_fit}
