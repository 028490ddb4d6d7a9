"""How good the trees of ``context`` are: ``python -m benchmarks.context.accuracy``."""

from itertools import combinations

import numpy as np

from benchmarks.context.jobs import NETWORK, PRIZES
from benchmarks.job import real_data
from hcs_torch import context
from hcs_torch.ops.graphs.steiner import graph_of, steiner_tree

SCALES = (0.25, 0.5, 1.0)


def random_graph(rng: np.random.Generator, nodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs, costs and prizes: a third of all edges, and prizes on about half of the nodes."""
    pairs = np.array(list(combinations(range(nodes), 2)))
    pairs = pairs[rng.permutation(len(pairs))[: len(pairs) // 3]]
    return pairs, rng.uniform(0.1, 1, len(pairs)), rng.uniform(0.1, 1.5, nodes) * (rng.permutation(nodes) % 2)


def optimum(pairs: np.ndarray, costs: np.ndarray, prizes: np.ndarray, forced: tuple[int, ...] = ()) -> float:
    """The least objective, from the cheapest tree on every subset of nodes: a smaller tree and one leaf."""
    nodes = len(prizes)
    cost = np.full((nodes, nodes), np.inf)
    cost[pairs[:, 0], pairs[:, 1]] = cost[pairs[:, 1], pairs[:, 0]] = costs
    inside = (np.arange(1 << nodes)[:, None] >> np.arange(nodes) & 1).astype(bool)
    cheapest = np.where(inside.sum(1) == 1, 0, np.inf)
    for size in range(2, nodes + 1):
        for leaf in range(nodes):
            subsets = np.flatnonzero((inside.sum(1) == size) & inside[:, leaf])
            link = np.where(inside[subsets], cost[leaf], np.inf).min(1)
            cheapest[subsets] = np.minimum(cheapest[subsets], cheapest[subsets ^ 1 << leaf] + link)
    return float((cheapest + ~inside @ prizes)[inside[:, list(forced)].all(1)].min())


def gaps(graphs: int, nodes: int = 12) -> np.ndarray:
    """Our objective over the optimum, less one, on each of some random graphs."""
    rng, found = np.random.default_rng(0), []
    for _ in range(graphs):
        pairs, costs, prizes = random_graph(rng, nodes)
        ours = prizes.sum() - steiner_tree(graph_of(pairs, costs, nodes), prizes, pairs[:0, 0]).worth
        found.append(ours / optimum(pairs, costs, prizes) - 1)
    return np.array(found)


def main() -> None:
    """Print the figures of docs/reference/context.md."""
    found = gaps(500)
    print(f"500 graphs: optimal on {(found < 1e-6).mean():.1%}, mean gap {found.mean():.3%}, worst {found.max():.1%}")
    if not real_data(NETWORK).exists():
        return print(f"Skipped the rest: set HCS_DATA to a folder that has {NETWORK}")
    for scale in SCALES:
        settings = {"prize_scale": scale, "hub_penalty": 0, "stability_runs": 0, "progress": False}
        tree = context(real_data(PRIZES), networks=real_data(NETWORK), **settings).trees.loc[0]
        print(f"prize_scale={scale}: {tree['nodes']} nodes, objective {tree['objective']:.4f}")


if __name__ == "__main__":
    main()
