"""The jobs of ``context``."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.agreement import Agreement, largest_difference
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package, real_data, real_input

if TYPE_CHECKING:
    from torch import Tensor

GENES, PERMUTATIONS, SMALLEST, LARGEST = 18_000, 1000, 3, 500
REACTOME, NETWORK = "knowledge/ReactomePathways.gmt.gz", "knowledge/irefindex14_costs.tsv.gz"
PRIZES = "knowledge/example_prizes.tsv"
COMPARED_P = (0.005, 0.2)  # below, 1,000 permutations are too few
SMALL_P = (1e-10, 1e-3)
KINASES, PROTEINS = 300, 20_000


def reactome(setting: Setting) -> dict[str, list[str]]:
    from hcs_torch.io.gene_sets import read_gene_sets
    from hcs_torch.ledger import Ledger

    sets = read_gene_sets([real_input(setting, REACTOME, tiny_step=10)], Ledger())
    return {name: list(dict.fromkeys(gene.upper() for gene in genes)) for name, genes in sets.items()}


def prepare_ranking(setting: Setting) -> None:
    """Reactome's genes and others in a random order, with translation moved up. Scores are the ranks' normal scores."""
    import pandas as pd
    from scipy.special import ndtri

    sets, length = reactome(replace(setting, tiny=False)), setting.size(GENES, tiny=2500)
    known = sorted({gene for genes in sets.values() for gene in genes})[:length]
    genes = np.array([*known, *(f"UNANNOTATED{number}" for number in range(length - len(known)))])
    noisy = np.random.default_rng(0).standard_normal(length) + 1.5 * np.isin(genes, sets["Translation"])
    score = ndtri((length - np.arange(length) - 0.5) / length)
    ranking = pd.DataFrame({"gene": genes[np.argsort(-noisy)], "score": score})
    ranking.to_csv(setting.folder / "ranking.csv", index=False)


def _ranking(setting: Setting) -> Any:
    import pandas as pd

    return pd.read_csv(setting.folder / "ranking.csv", keep_default_na=False)


def our_enrichment(setting: Setting) -> Work:
    """The public function on both ends of the ranking, as gseapy tests both; it also does the overlaps and clusters."""
    from hcs_torch import context

    ranking, sets = _ranking(setting), reactome(setting)

    def work() -> Answer:
        table = context(ranking, sets, permutations=PERMUTATIONS, device=setting.device, progress=False).enrichment
        return _enrichment_answer(
            lambda: table.query("ranking == 'input: top'").set_index("gene_set")[["es", "nes", "rank_p"]]
        )

    return work


def gseapy_enrichment(setting: Setting, **method: Any) -> Work:
    import gseapy

    ranking, sets = _ranking(setting).set_index("gene")["score"], reactome(setting)
    limits = {"min_size": SMALLEST, "max_size": LARGEST, "permutation_num": PERMUTATIONS, "threads": setting.threads}

    def work() -> Answer:
        table = gseapy.prerank(ranking, sets, **limits, **method).res2d
        return _enrichment_answer(lambda: table.set_index("Term")[["ES", "NES", "NOM p-val"]])

    return work


def _enrichment_answer(scores_and_p: Callable[[], Any]) -> Answer:
    """The three columns of a table of the tested sets, in the order of the sets' names, off the clock."""

    def column(number: int) -> np.ndarray:
        return scores_and_p().sort_index().iloc[:, number].to_numpy(float)

    return {"es": partial(column, 0), "nes": partial(column, 1), "p": partial(column, 2), "small p": partial(column, 2)}


def _mean_log_ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How far apart the two nulls put the p-values. Sampling error gives about 0.15, and a factor of two 0.7."""
    compared = (theirs > COMPARED_P[0]) & (theirs < COMPARED_P[1])
    return np.abs(np.log(ours[compared].clip(1e-300) / theirs[compared])).mean() if compared.any() else np.inf


def _mean_relative_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    return np.abs(ours / theirs - 1).mean()


def _largest_log10_ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    compared = (theirs > SMALL_P[0]) & (theirs < SMALL_P[1])
    return np.abs(np.log10(ours[compared].clip(1e-300) / theirs[compared])).max() if compared.any() else np.inf


def prepare_motifs(setting: Setting) -> None:
    """Random matrices, and random proteins as long and as rich in serine and threonine as human ones."""
    import pandas as pd

    rng, residues = np.random.default_rng(0), list("ACDEFGHIKLMNPQRSTVWY")
    (setting.folder / "motifs").mkdir(exist_ok=True)
    for number in range(setting.size(KINASES, tiny=2)):
        matrix = pd.DataFrame(rng.normal(size=(9, 20)).round(4), [*range(-5, 0), *range(1, 5)], residues)
        matrix.to_csv(setting.folder / f"motifs/G{number}.tsv", sep="\t")
    letters = np.array([*residues, "S"], "S1")
    lengths = rng.lognormal(6.05, 0.75, setting.size(PROTEINS, tiny=40)).astype(int)
    entries = (f">G{at}\n{rng.choice(letters, length).tobytes().decode()}\n" for at, length in enumerate(lengths))
    (setting.folder / "proteins.fasta").write_text("".join(entries))
    (setting.folder / "hits.txt").write_text("".join(f"G{at}\n" for at in range(0, len(lengths), 100)))


def motifs_command(setting: Setting) -> Work:
    files = {"input": "hits.txt", "motifs": "motifs", "proteins": "proteins.fasta"}
    return command(setting, "experiment=context", *(f"{key}={setting.folder / name}" for key, name in files.items()))


def our_steiner(setting: Setting) -> Work:
    import pandas as pd

    from hcs_torch.ops.graphs.steiner import graph_of, steiner_tree

    edges = pd.read_csv(real_input(setting, NETWORK, tiny_step=10), sep="\t", keep_default_na=False).query(
        "protein1 != protein2"
    )
    codes, names = pd.factorize(edges[["protein1", "protein2"]].to_numpy().ravel())
    prizes = pd.read_csv(real_data(PRIZES), sep="\t").groupby("name")["prize"].max().reindex(names, fill_value=0)
    pairs, costs = codes.reshape(-1, 2), edges["cost"].to_numpy()
    return lambda: {"nodes": steiner_tree(graph_of(pairs, costs, len(names)), prizes.to_numpy(), codes[:0]).nodes}


def whole_command(setting: Setting) -> Work:
    files = {
        "input": setting.folder / "ranking.csv",
        "gene_sets": real_input(setting, REACTOME, tiny_step=10),
        "networks": real_input(setting, NETWORK, tiny_step=10),
    }
    return command(setting, "experiment=context", "top=300", *(f"{key}={path}" for key, path in files.items()))


def gpu_enrichment(device: str, scale: float) -> Callable[[], "Tensor"]:
    """The rank test of 2,500 sets in 100 rankings of 18,000 genes."""
    import torch

    from hcs_torch.ops.ranking.gsea import rank_test

    rng = np.random.default_rng(0)
    sizes = rng.lognormal(3, 1, 2500).clip(SMALLEST, LARGEST).astype(int)
    members = np.concatenate([rng.choice(GENES, size, replace=False) for size in sizes])
    ranks = np.stack([rng.permutation(GENES) + 1 for _ in range(max(round(100 * scale), 1))])
    parts = [
        torch.from_numpy(part).to(device) for part in (ranks, members, sizes, np.ones((len(ranks), len(sizes)), bool))
    ]
    return lambda: rank_test(*parts, permutations=PERMUTATIONS).normalised


GSEAPY = Peer(
    name="gseapy",
    side=gseapy_enrichment,
    agreements=(
        Agreement("es", largest_difference, 1e-6),
        Agreement("nes", _mean_relative_difference, 0.03),
        Agreement("p", _mean_log_ratio, 0.25),
    ),
    threaded=True,
    fair=False,  # it permutes for each set
    missing=python_package("gseapy"),
    repeats=1,
)
MULTILEVEL = replace(
    GSEAPY,
    name="gseapy_multilevel",
    side=partial(gseapy_enrichment, method="multilevel", eps=1e-10),  # its default of 1e-50 takes 40% longer
    agreements=(*GSEAPY.agreements, Agreement("small p", _largest_log10_ratio, 1)),
    fair=True,
)

JOBS = {
    "enrichment": Job(prepare=prepare_ranking, ours=our_enrichment, peers=(GSEAPY, MULTILEVEL), data=(REACTOME,)),
    "steiner": Job(ours=our_steiner, data=(NETWORK, PRIZES)),
    "motifs_command": Job(prepare=prepare_motifs, ours=motifs_command, repeats=1),
    "context_command": Job(prepare=prepare_ranking, ours=whole_command, repeats=3, data=(REACTOME, NETWORK)),
}
GPU_JOBS = {"enrichment": gpu_enrichment}
