import networkx as nx
import numpy as np
import pytest

from benchmarks.context.accuracy import gaps, optimum, random_graph
from hcs_torch.ops.graphs.steiner import graph_of, stability, steiner_tree

NONE = np.array([], int)


def test_small_graphs_come_close_to_exhaustive_search():
    found = gaps(60, nodes=10)
    assert found.min() > -1e-8
    assert found.mean() < 0.005
    assert (found < 1e-6).mean() >= 0.9


@pytest.mark.parametrize("seed", range(12))
def test_the_result_is_a_tree_of_the_graph_that_holds_the_forced_nodes(seed):
    pairs, costs, prizes = random_graph(np.random.default_rng(seed), 10)
    costs[:2] *= seed % 2  # free edges are edges too
    graph = nx.Graph([(*pair, {"cost": cost}) for pair, cost in zip(pairs.tolist(), costs, strict=True)])
    forced = sorted(max(nx.connected_components(graph), key=len))[:3]
    tree = steiner_tree(graph_of(pairs, costs, 10), prizes, np.array(forced))
    chosen = graph.edge_subgraph(map(tuple, tree.pairs.tolist()))
    assert nx.is_tree(chosen)
    assert set(forced) <= set(chosen) == set(tree.nodes)
    assert tree.worth == pytest.approx(prizes[tree.nodes].sum() - chosen.size("cost"))
    assert prizes.sum() - tree.worth <= 1.1 * optimum(pairs, costs, prizes, tuple(forced))


def test_a_shared_linker_beats_shorter_direct_edges():
    pairs = np.array([[0, 1], [1, 2], [2, 3], [0, 4], [1, 4], [2, 4], [3, 4]])
    graph = graph_of(pairs, np.array([1, 1, 1, 0.6, 0.6, 0.6, 0.6]), 5)
    assert steiner_tree(graph, np.array([5.0, 5, 5, 5, 0]), NONE).costs.sum() == pytest.approx(2.4)


def test_without_prizes_there_is_no_tree_and_with_small_ones_a_single_node():
    graph = graph_of(np.array([[0, 1]]), np.ones(1), 3)
    assert steiner_tree(graph, np.zeros(3), NONE).nodes.tolist() == []
    assert steiner_tree(graph, np.array([0.1, 0.2, 0]), NONE).nodes.tolist() == [1]


def test_equal_routes_are_each_taken_half_of_the_time():
    graph = graph_of(np.array([[0, 1], [1, 3], [0, 2], [2, 3], [3, 4]]), np.ones(5), 5)
    prizes = np.array([9.0, 0, 0, 9, 0])
    share = stability(graph, prizes, NONE, steiner_tree(graph, prizes, NONE), runs=100, noise=0.1, seed=0)
    assert share[[0, 3, 4]].tolist() == [1, 1, 0]
    np.testing.assert_allclose(share[1:3], 0.5, atol=0.15)
