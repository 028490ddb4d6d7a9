"""The prize-collecting Steiner tree: the least edge costs plus prizes left out.

Shortest paths and spanning trees are sequential, so this op runs on the CPU, on SciPy's sparse graphs. It is a local
search in which every move handles all nodes at once.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

LEAST_COST = 1e-10  # SciPy takes a cost of 0 for no edge
BETTER = 1e-9  # a smaller gain is rounding
SINGLE_MOVES = 40  # nodes that a thorough search tries to add or remove, one by one, when nothing else helps
SMALL_GRAPH = 2000  # edges, up to which it is cheap to lay all paths anew for each of those nodes
ALTERNATIVES = 6  # ways out of each prized node that stay open under noise


class Tree(NamedTuple):
    """A tree of a graph."""

    nodes: np.ndarray  # rising
    pairs: np.ndarray  # (edges, 2), lower node first
    costs: np.ndarray
    worth: float  # prizes less costs


def graph_of(pairs: np.ndarray, costs: np.ndarray, nodes: int) -> csr_array:
    """The symmetric matrix of ``costs``; ``pairs`` (edges, 2) are distinct, and none is a loop."""
    both = np.concatenate([pairs, pairs[:, ::-1]]).astype(np.int32)
    return csr_array((np.tile(np.maximum(costs, LEAST_COST), 2), (both[:, 0], both[:, 1])), (nodes, nodes))


def steiner_tree(graph: csr_array, prizes: np.ndarray, forced: np.ndarray, *, thorough: bool = True) -> Tree:
    """One tree of high worth that holds the ``forced`` nodes, or as many of them as are connected.

    Prized nodes are joined along a spanning tree of their shortest paths (Mehlhorn 1988), which is pruned to its best
    subtree (Johnson et al. 2000). Then, while the worth rises, the paths between its key nodes are laid anew, and the
    nodes that would shorten several of its links are added. The result is not always the optimum.

    >>> path = graph_of(np.array([[0, 1], [1, 2], [2, 3]]), np.array([1.0, 1.0, 9.0]), 4)
    >>> steiner_tree(path, np.array([3.0, 0, 3, 3]), np.array([], int)).nodes
    array([0, 1, 2])
    """
    raised = prizes.astype(float)
    raised[forced] += prizes.sum() + graph.data.max(initial=0) * len(prizes) + 1  # more than any path costs
    tree = _Search(graph, raised).run(thorough)
    return tree._replace(worth=float(prizes[tree.nodes].sum() - tree.costs.sum()))


def stability(
    graph: csr_array, prizes: np.ndarray, forced: np.ndarray, tree: Tree, *, runs: int, noise: float, seed: int
) -> np.ndarray:
    """The share of ``runs`` whose tree holds each node, when every prize and cost is multiplied by exp(N(0, noise)).

    Each run starts afresh, on the part of the graph that holds ``tree`` and the best other routes.
    """
    prized = np.union1d(np.flatnonzero(prizes), forced)
    near = np.union1d(_Search(graph, prizes).routes(prized), tree.nodes)
    part = graph[near][:, near].tocoo()
    once = part.row < part.col
    pairs, costs = np.stack([part.row[once], part.col[once]], 1), part.data[once]
    rng, found = np.random.default_rng(seed), np.zeros(len(prizes))
    for _ in range(runs):
        noisy = graph_of(pairs, costs * rng.lognormal(0, noise, len(costs)), len(near))
        noisy_prizes = prizes[near] * rng.lognormal(0, noise, len(near))
        found[near[steiner_tree(noisy, noisy_prizes, near.searchsorted(forced), thorough=False).nodes]] += 1
    return found / runs


class _Search:
    def __init__(self, graph: csr_array, prizes: np.ndarray) -> None:
        self.graph, self.prizes, self.prized = graph, prizes, np.flatnonzero(prizes)
        tails = np.repeat(np.arange(len(prizes)), np.diff(graph.indptr))
        once = tails < graph.indices
        self.low, self.high, self.costs = tails[once], graph.indices[once].astype(np.intp), graph.data[once]

    def run(self, thorough: bool) -> Tree:
        if not len(self.prized):
            return Tree(self.prized, np.empty((0, 2), int), np.empty(0), 0.0)
        self.best = self.span(self.join(self.prized))
        while True:
            improved = self.add_shortcuts()
            improved |= self.offer(self.join(np.union1d(self.key_nodes(), self.prized)))
            if len(left := np.setdiff1d(self.prized, self.best.nodes)):  # routes may have bent to pass through them
                improved |= self.offer(self.join(self.key_nodes()))
            if not thorough or not (improved or self.move_singly(left)):
                return self.best

    def offer(self, nodes: np.ndarray) -> bool:
        """Keep the best tree on ``nodes`` if it beats the best so far."""
        tree = self.span(nodes)
        if better := tree.worth > self.best.worth * (1 + 1e-14) + BETTER:
            self.best = tree
        return better

    def key_nodes(self) -> np.ndarray:
        """The tree's prized nodes and branch points."""
        nodes, degrees = self.best.nodes, np.bincount(self.best.pairs.ravel(), minlength=len(self.prizes))
        return nodes[(self.prizes[nodes] > 0) | (degrees[nodes] > 2)]

    def add_shortcuts(self) -> bool:
        """Add the promising nodes, in smaller batches when they get in each other's way."""
        improved, batch = False, len(self.prized)
        nodes, gains = self.shortcuts()
        while batch := min(batch, int((gains > BETTER).sum())):
            if self.offer(np.union1d(np.union1d(self.best.nodes, self.prized), nodes[:batch])):
                improved = True
                nodes, gains = self.shortcuts()
            else:
                batch //= 4
        return improved

    def shortcuts(self) -> tuple[np.ndarray, np.ndarray]:
        """Nodes outside the tree by falling promise: what their neighbours would save by hanging on them instead."""
        tree, count = self.best, len(self.prizes)
        paid = self.prizes.copy()  # by a node outside, its prize; by one inside, the link to its parent
        paid[tree.nodes] = 0
        children = _peel(tree.nodes.searchsorted(tree.pairs), len(tree.nodes))
        paid[tree.nodes[[child for child, _, _ in children]]] = tree.costs[[edge for _, _, edge in children]]
        known = np.union1d(tree.nodes, self.prized)
        arcs = self.graph[known].tocoo()
        saving = paid[known][arcs.row] - arcs.data
        # One neighbour must carry the new node, and so saves nothing.
        entry = np.full(count, np.inf)
        np.minimum.at(entry, arcs.col, arcs.data + saving.clip(0))
        gains = np.bincount(arcs.col, saving.clip(0), count) - entry
        gains[known] = -np.inf
        nodes = np.flatnonzero(np.isfinite(gains) & (np.bincount(arcs.col, minlength=count) > 1))
        nodes = nodes[np.argsort(-gains[nodes], kind="stable")]
        return nodes, gains[nodes]

    def move_singly(self, left: np.ndarray) -> bool:
        """Try adding single nodes, and removing the nodes that pay least for their links."""
        improved, small = False, len(self.costs) <= SMALL_GRAPH
        for node in [*self.shortcuts()[0][:SINGLE_MOVES], *left[np.argsort(-self.prizes[left])[: SINGLE_MOVES // 4]]]:
            improved |= self.offer(np.union1d(np.union1d(self.best.nodes, left), [node]))
            improved |= small and self.offer(self.join(np.union1d(self.key_nodes(), [node])))
        inner = np.flatnonzero(np.bincount(self.best.pairs.ravel(), minlength=len(self.prizes)) > 1)
        for node in inner[np.argsort(self.prizes[inner], kind="stable")[:SINGLE_MOVES]]:
            if self.prizes[others := np.setdiff1d(self.best.nodes, [node])].any():
                improved |= self.offer(others)
                improved |= small and self.offer(self.join(others[self.prizes[others] > 0]))
        return improved

    def regions(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each node's distance to the nearest source, its next step there, and that source; negative if none."""
        return dijkstra(self.graph, indices=sources, min_only=True, return_predecessors=True)

    def join(self, sources: np.ndarray) -> np.ndarray:
        """The nodes on the shortest paths that form a minimum spanning forest of ``sources``."""
        distance, step, source = self.regions(sources)
        region = sources.searchsorted(source).astype(np.int32)
        first, second = region[self.low], region[self.high]
        borders = np.flatnonzero(first != second)
        first, second = first[borders], second[borders]
        length = distance[self.low[borders]] + self.costs[borders] + distance[self.high[borders]]
        link = np.minimum(first, second).astype(np.int64) * len(sources) + np.maximum(first, second)
        if len(sources) ** 2 > 64 * len(link):
            links, link = np.unique(link, return_inverse=True)
        else:  # a table of all pairs is quicker than a sort
            links = np.arange(len(sources) ** 2)
        shortest, border = np.full(len(links), np.inf), np.full(len(links), -1)
        np.minimum.at(shortest, link, length)
        best = length == shortest[link]
        border[link[best]] = borders[best]
        used = border >= 0
        ends = [end.astype(np.int32) for end in np.divmod(links[used], len(sources))]
        forest = minimum_spanning_tree(csr_array((shortest[used], ends), (len(sources),) * 2), overwrite=True).tocoo()
        chosen = border[links.searchsorted(forest.row.astype(np.int64) * len(sources) + forest.col)]
        return _with_paths(np.concatenate([sources, self.low[chosen], self.high[chosen]]), step)

    def routes(self, sources: np.ndarray) -> np.ndarray:
        """``sources``, and the nodes on the few shortest routes from each of them to another."""
        distance, step, source = self.regions(sources)
        arcs = self.graph.tocoo()
        crossing = source[arcs.row] != source[arcs.col]
        tails, heads = arcs.row[crossing], arcs.col[crossing]
        length = arcs.data[crossing] + distance[heads]
        leaving, way_out = np.full(len(distance), np.inf), np.arange(len(distance))
        np.minimum.at(leaving, tails, length)
        best = length == leaving[tails]
        way_out[tails[best]] = heads[best]
        exits = self.graph[sources].tocoo()
        onward = np.where(source[exits.col] == sources[exits.row], leaving[exits.col], distance[exits.col])
        order = np.lexsort([exits.data + onward, exits.row])
        first = exits.col[order][np.arange(len(order)) - exits.row[order].searchsorted(exits.row[order]) < ALTERNATIVES]
        return _with_paths(np.concatenate([self.join(sources), first, way_out[first]]), step)

    def span(self, nodes: np.ndarray) -> Tree:
        """The subtree of most worth in the minimum spanning forest of ``nodes``."""
        forest = minimum_spanning_tree(self.graph[nodes][:, nodes], overwrite=True).tocoo()
        pairs, costs, worth = np.stack([forest.row, forest.col], 1), forest.data.tolist(), self.prizes[nodes].tolist()
        children = _peel(pairs, len(nodes))
        for child, parent, edge in children:
            if worth[child] > costs[edge]:
                worth[parent] += worth[child] - costs[edge]
        root = int(np.argmax(worth))
        kept, edges = {root}, []
        for child, parent, edge in reversed(children):
            if parent in kept and worth[child] > costs[edge]:
                kept.add(child)
                edges.append(edge)
        return Tree(nodes[sorted(kept)], np.sort(nodes[pairs[edges]]), forest.data[edges], worth[root])


def _peel(pairs: np.ndarray, nodes: int) -> list[tuple[int, int, int]]:
    """(child, parent, edge) for every edge of a forest, leaves first, so that each tree's root is its centre."""
    ends = pairs.ravel()
    degree = np.bincount(ends, minlength=nodes)
    # The sum of a node's remaining edges, or of its neighbours, names the last one.
    edge = np.bincount(ends, np.arange(len(ends)) // 2, nodes).astype(int).tolist()
    neighbour = np.bincount(ends, pairs[:, ::-1].ravel(), nodes).astype(int).tolist()
    leaves, left, order = np.flatnonzero(degree == 1).tolist(), degree.tolist(), []
    for child in leaves:
        if left[child]:
            parent = neighbour[child]
            order.append((child, parent, edge[child]))
            edge[parent] -= edge[child]
            neighbour[parent] -= child
            left[parent] -= 1
            if left[parent] == 1:
                leaves.append(parent)
    return order


def _with_paths(nodes: np.ndarray, step: np.ndarray) -> np.ndarray:
    """``nodes``, and all that following ``step`` from them passes."""
    seen = np.zeros(len(step), bool)
    while len(nodes):
        seen[nodes] = True
        nodes = step[nodes]
        nodes = nodes[nodes >= 0]
        nodes = nodes[~seen[nodes]]
    return np.flatnonzero(seen)
