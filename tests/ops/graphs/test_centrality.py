import networkx as nx
import numpy as np
import pytest
import torch

from hcs_torch.ops.graphs import centrality
from hcs_torch.ops.graphs.centrality import joint_centrality


def weighted(graph, seed):
    nx.set_edge_attributes(
        graph, dict(zip(graph.edges, np.random.default_rng(seed).random(10**4) + 0.1, strict=False)), "weight"
    )
    return graph


def solve(graphs, device):
    edges = np.array(
        [(*edge, layer) for layer, graph in enumerate(graphs) for edge in graph.edges(data="weight", default=1)]
    )
    pairs, weights, layer = (torch.tensor(part, device=device) for part in (edges[:, :2], edges[:, 2], edges[:, 3]))
    return joint_centrality(pairs.long(), weights, layer.long(), len(graphs[0]))


@pytest.mark.parametrize("graph", [nx.path_graph(150), nx.star_graph(9), nx.barabasi_albert_graph(800, 3, seed=0)])
def test_one_network_gives_networkxs_eigenvector_centrality(graph, device, no_stray_tensors):
    result = solve([weighted(graph, 0)], device)
    expected = nx.eigenvector_centrality_numpy(graph, weight="weight")
    np.testing.assert_allclose(result.values.cpu(), list(expected.values()), atol=1e-9)
    assert result.converged
    assert result.unique


@pytest.mark.parametrize(("nodes", "layers"), [(6, 2), (60, 2), (200, 4)])
def test_several_networks_give_the_dense_minimiser(nodes, layers, device, no_stray_tensors):
    graphs = [weighted(nx.gnm_random_graph(nodes, nodes * (seed + 1), seed), seed) for seed in range(layers)]
    shifted = [a - np.linalg.eigvalsh(a)[-1] * np.eye(nodes) for a in map(nx.to_numpy_array, graphs)]
    expected = np.linalg.eigh(sum(a @ a for a in shifted))[1][:, 0]
    result = solve(graphs, device)
    np.testing.assert_allclose(result.values.cpu(), expected * np.sign(expected.sum()), atol=1e-8)
    assert result.converged


def test_equal_parts_share_the_centrality_and_are_flagged(device):
    result = solve([nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))], device)
    np.testing.assert_allclose(result.values.cpu(), 6**-0.5)
    assert not result.unique


@pytest.mark.parametrize("layers", [1, 2])
def test_of_equal_answers_it_gives_the_one_nearest_to_all_ones(layers):
    graph = nx.disjoint_union_all([nx.star_graph(4), nx.cycle_graph(7), nx.path_graph(3)] * 20)
    values, vectors = np.linalg.eigh(nx.to_numpy_array(graph))
    top = vectors[:, values > 2 - 1e-9]
    expected = top @ top.sum(0)
    result = solve([graph] * layers, "cpu")
    np.testing.assert_allclose(result.values, expected / np.linalg.norm(expected), atol=1e-10)
    assert not result.unique


def test_one_edge_is_enough():
    np.testing.assert_allclose(solve([nx.path_graph(2)], "cpu").values, 0.5**0.5)


def test_an_eigenvector_that_is_out_of_reach_is_flagged(monkeypatch):
    monkeypatch.setattr(centrality, "RESTARTS", 1)
    result = solve([nx.path_graph(2000)], "cpu")
    assert not result.converged
    assert float(result.values.norm()) == pytest.approx(1)
