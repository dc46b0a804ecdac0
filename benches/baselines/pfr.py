"""Pairwise fair representations (PFR; Lahoti, Gummadi and Weikum, VLDB 2019)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import laplacian
from scipy.stats import rankdata
from sklearn.neighbors import kneighbors_graph

from baselines.measures import NEIGHBOUR_COUNT


def assign_deciles(scores: np.ndarray, is_privileged: np.ndarray) -> np.ndarray:
    """Each row's decile of `scores` within its own group, from 0 to 9."""
    deciles = np.empty(len(scores), int)
    for in_group in (is_privileged, ~is_privileged):
        deciles[in_group] = (rankdata(scores[in_group], "min") - 1) * 10 // in_group.sum()
    return deciles


def build_fairness_graph(deciles: np.ndarray, is_privileged: np.ndarray) -> csr_array:
    """W_F, which links rows of different groups in the same decile."""
    is_linked = (deciles[:, None] == deciles) & (is_privileged[:, None] != is_privileged)
    return csr_array(is_linked, dtype=np.float64)


def fit_pfr(features: np.ndarray, deciles: np.ndarray, gamma: float) -> np.ndarray:
    """The eigenvectors of XᵀLX as columns, by ascending eigenvalue; a prefix is a projection."""
    neighbours = csr_array(kneighbors_graph(features[:, :-1], NEIGHBOUR_COUNT))
    fairness_graph = build_fairness_graph(deciles, features[:, -1] == 1)
    graph = (1 - gamma) * neighbours.maximum(neighbours.T) + gamma * fairness_graph
    return np.linalg.eigh(features.T @ (laplacian(graph) @ features))[1].astype(features.dtype)
