"""The jobs of ``context``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, python_package, real_data

if TYPE_CHECKING:
    from torch import Tensor

Work = Callable[[], Answer]

GENES, PERMUTATIONS, SMALLEST, LARGEST = 18_000, 1000, 3, 500
REACTOME, NETWORK = "knowledge/ReactomePathways.gmt.gz", "knowledge/irefindex14_costs.tsv.gz"
PRIZES = "knowledge/example_prizes.tsv"


def reactome() -> dict[str, list[str]]:
    from hcs_torch.io.gene_sets import read_gene_sets
    from hcs_torch.ledger import Ledger

    sets = read_gene_sets([real_data(REACTOME)], Ledger())
    return {name: list(dict.fromkeys(gene.upper() for gene in genes)) for name, genes in sets.items()}


def prepare_ranking(folder: Path) -> None:
    """Reactome's genes and others in a random order, with translation moved up. Scores are the ranks' normal scores."""
    import pandas as pd
    from scipy.special import ndtri

    sets = reactome()
    known = sorted({gene for genes in sets.values() for gene in genes})
    genes = np.array([*known, *(f"UNANNOTATED{number}" for number in range(GENES - len(known)))])
    noisy = np.random.default_rng(0).standard_normal(GENES) + 1.5 * np.isin(genes, sets["Translation"])
    score = ndtri((GENES - np.arange(GENES) - 0.5) / GENES)
    pd.DataFrame({"gene": genes[np.argsort(-noisy)], "score": score}).to_csv(folder / "ranking.csv", index=False)


def _ranking(setting: Setting) -> Any:
    import pandas as pd

    return pd.read_csv(setting.folder / "ranking.csv", keep_default_na=False)


def our_enrichment(setting: Setting) -> Work:
    """The public function on both ends of the ranking, as gseapy tests both; it also does the overlaps and clusters."""
    from hcs_torch import context

    ranking, sets = _ranking(setting), reactome()

    def work() -> Answer:
        table = context(ranking, sets, permutations=PERMUTATIONS, device=setting.device, progress=False).enrichment
        ends = table.pivot(index="gene_set", columns="ranking", values=["es", "nes"]).reindex(list(sets))
        top = ends["es", "input: top"] > ends["es", "input: bottom"]
        return {
            key: ends[key, "input: top"].where(top, -ends[key, "input: bottom"]).to_numpy() for key in ("es", "nes")
        }

    return work


def gseapy_enrichment(setting: Setting) -> Work:
    import gseapy

    ranking, sets = _ranking(setting).set_index("gene")["score"], reactome()
    limits = {"min_size": SMALLEST, "max_size": LARGEST}

    def work() -> Answer:
        table = gseapy.prerank(ranking, sets, permutation_num=PERMUTATIONS, threads=setting.threads, **limits).res2d
        return {"es": table.set_index("Term")["ES"].reindex(list(sets)).to_numpy(float)}

    return work


def _es_distance(ours: Answer, theirs: Answer) -> float:
    """The largest difference in the enrichment score; infinite if the two tested different sets."""
    same = (np.isnan(ours["es"]) == np.isnan(theirs["es"])).all()
    return np.nanmax(np.abs(ours["es"] - theirs["es"])) if same else np.inf


def our_steiner(setting: Setting) -> Work:
    import pandas as pd

    from hcs_torch.ops.graphs.steiner import graph_of, steiner_tree

    edges = pd.read_csv(real_data(NETWORK), sep="\t", keep_default_na=False).query("protein1 != protein2")
    codes, names = pd.factorize(edges[["protein1", "protein2"]].to_numpy().ravel())
    prizes = pd.read_csv(real_data(PRIZES), sep="\t").groupby("name")["prize"].max().reindex(names, fill_value=0)
    pairs, costs = codes.reshape(-1, 2), edges["cost"].to_numpy()
    return lambda: {"nodes": steiner_tree(graph_of(pairs, costs, len(names)), prizes.to_numpy(), codes[:0]).nodes}


def whole_command(setting: Setting) -> Work:
    files = {"input": setting.folder / "ranking.csv", "gene_sets": real_data(REACTOME), "networks": real_data(NETWORK)}
    return command(setting, "experiment=context", "top=300", *(f"{key}={path}" for key, path in files.items()))


def gpu_enrichment(device: str, scale: float) -> Callable[[], "Tensor"]:
    """The rank test of 2,500 sets in 100 rankings of 18,000 genes."""
    import torch

    from hcs_torch.ops.ranking.enrichment import rank_test

    rng = np.random.default_rng(0)
    sizes = rng.lognormal(3, 1, 2500).clip(SMALLEST, LARGEST).astype(int)
    members = np.concatenate([rng.choice(GENES, size, replace=False) for size in sizes])
    ranks = np.stack([rng.permutation(GENES) + 1 for _ in range(max(round(100 * scale), 1))])
    parts = [
        torch.from_numpy(part).to(device) for part in (ranks, members, sizes, np.ones((len(ranks), len(sizes)), bool))
    ]
    return lambda: rank_test(*parts, permutations=PERMUTATIONS).normalised


def gpu_centrality(device: str, scale: float) -> Callable[[], "Tensor"]:
    """Two networks of about 200,000 edges on 18,000 genes."""
    import torch

    from hcs_torch.ops.graphs.centrality import joint_centrality

    rng, nodes = np.random.default_rng(0), round(GENES * scale)
    drawn = (np.sort(rng.integers(0, nodes, (11 * nodes, 2))) for _ in range(2))
    layers = [np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0) for pairs in drawn]
    layer = np.arange(2).repeat([len(pairs) for pairs in layers])
    parts = [
        torch.from_numpy(part).to(device) for part in (np.concatenate(layers), rng.uniform(0.2, 1, len(layer)), layer)
    ]
    return lambda: joint_centrality(*parts, nodes).values


GSEAPY = Peer("gseapy", gseapy_enrichment, _es_distance, 1e-6, python_package("gseapy"), repeats=1)

JOBS = {
    "enrichment": Job(prepare_ranking, our_enrichment, (GSEAPY,), data=REACTOME),
    "steiner": Job(lambda folder: None, our_steiner, data=NETWORK),
    "context_command": Job(prepare_ranking, whole_command, repeats=3, data=NETWORK),
}
GPU_JOBS = {"enrichment": gpu_enrichment, "centrality": gpu_centrality}
