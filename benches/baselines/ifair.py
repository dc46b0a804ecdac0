"""Individually fair representations (iFair; Lahoti, Gummadi and Weikum, ICDE 2019)."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

# Added to squared distances, so that their square root is differentiable at 0.
SMOOTHING = 1e-3
# Smaller memberships would be subnormal in float32 products, which are very slow.
_MIN_LOGIT = -30


def compute_distances(points: np.ndarray) -> np.ndarray:
    norms = np.square(points).sum(axis=1)
    squares = points @ (-2 * points.T)
    squares += norms
    squares += norms[:, None]
    return np.sqrt(np.maximum(squares, 0) + SMOOTHING)


def compute_memberships(
    features: np.ndarray, weights: np.ndarray, prototypes: np.ndarray
) -> np.ndarray:
    # The term in features² is equal for all prototypes, so softmax cancels it.
    logits = 2 * features @ (prototypes * weights).T - np.square(prototypes) @ weights
    return softmax(np.maximum(logits - logits.max(axis=1, keepdims=True), _MIN_LOGIT), axis=1)


def unpack_parameters(parameters: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
    """The feature weights and the prototypes, in the dtype of `features`."""
    matrix = parameters.astype(features.dtype).reshape(-1, features.shape[1])
    return matrix[0], matrix[1:]


def compute_loss(
    parameters: np.ndarray, features: np.ndarray, distances: np.ndarray, fairness_weight: float
) -> tuple[float, np.ndarray]:
    """‖X − Z‖ + `fairness_weight` ‖`distances` − dist(Z)‖, and its gradient."""
    weights, prototypes = unpack_parameters(parameters, features)
    memberships = compute_memberships(features, weights, prototypes)
    points = memberships @ prototypes
    point_distances = compute_distances(points)
    residuals, distortions = points - features, point_distances - distances
    residual_norm, distortion_norm = np.linalg.norm(residuals), np.linalg.norm(distortions)

    ratios = distortions / point_distances
    point_gradient = residuals / residual_norm + (2 * fairness_weight / distortion_norm) * (
        ratios.sum(axis=1, keepdims=True) * points - ratios @ points
    )
    membership_gradient = point_gradient @ prototypes.T
    logit_gradient = memberships * (
        membership_gradient - (memberships * membership_gradient).sum(axis=1, keepdims=True)
    )
    feature_sums, totals = logit_gradient.T @ features, logit_gradient.sum(axis=0)[:, None]
    weight_gradient = (prototypes * (2 * feature_sums - totals * prototypes)).sum(axis=0)
    prototype_gradient = memberships.T @ point_gradient + 2 * weights * (
        feature_sums - totals * prototypes
    )
    gradient = np.vstack([weight_gradient, prototype_gradient]).ravel().astype(np.float64)
    return float(residual_norm + fairness_weight * distortion_norm), gradient


def fit_ifair(
    features: np.ndarray, prototype_count: int, fairness_weight: float, max_iterations: int = 150
) -> Callable[[np.ndarray], np.ndarray]:
    """Learn the prototypes by L-BFGS; return the function from features to representations."""
    rng = np.random.default_rng(0)
    feature_count = features.shape[1]
    initial_weights = np.r_[rng.uniform(0, 0.5, feature_count - 1), 1e-4]
    initial = np.vstack([initial_weights, rng.choice(features, prototype_count, replace=False)])
    result = minimize(
        compute_loss,
        initial.ravel(),
        (features, compute_distances(features[:, :-1]), fairness_weight),
        method="L-BFGS-B",
        jac=True,
        bounds=[(0, None)] * feature_count + [(None, None)] * (initial.size - feature_count),
        options={"maxiter": max_iterations},
    )
    weights, prototypes = unpack_parameters(result.x, features)
    return lambda rows: compute_memberships(rows, weights, prototypes) @ prototypes
