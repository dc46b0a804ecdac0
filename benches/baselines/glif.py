"""Graph Laplacian post-processing for individual fairness (GLIF; Petersen et al., 2021)."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import cg
from sklearn.neighbors import radius_neighbors_graph


def build_similarity_graph(features: np.ndarray, radius: float) -> csr_array:
    """W = exp(−d²) for d up to 1, where d is the Euclidean distance divided by `radius`."""
    graph = csr_array(radius_neighbors_graph(features, radius, mode="distance"))
    graph.data = np.exp(-np.square(graph.data / radius))
    return graph


def smooth_logits(logits: np.ndarray, graph: csr_array, strength: float) -> np.ndarray:
    """Solve (I + `strength` L) y = `logits` by preconditioned conjugate gradients."""
    diagonal = 1 + strength * graph.sum(axis=1, dtype=np.float64)
    system = diags_array(diagonal) - strength * graph.astype(np.float64)
    solution, status = cg(system, logits, rtol=1e-5, M=diags_array(1 / diagonal))
    if status:
        raise RuntimeError(f"conjugate gradients did not converge at strength={strength}")
    return solution
