"""Each method's grid of settings, and its scores on the validation and test rows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors

import lambdafair as lf
from baselines import glif, ifair, igd, pfr
from baselines.splits import PROTECTED, Partition, fit_logistic

# A setting's name, and the function that gives its probabilities of the favourable class.
type Candidates = Iterator[tuple[str, Callable[[Partition], np.ndarray]]]

STRICTNESS = [1, 2, 3, 5, 7, 10, 14, 20, 30, 50]


def fit_lightgbm(features: np.ndarray, labels: np.ndarray, **params: object) -> LGBMClassifier:
    # Leaves grow with the table, as the default 31 overfit COMPAS and German.
    leaf_count = int(np.clip(np.sqrt(len(labels)) / 6, 4, 31))
    model = LGBMClassifier(num_leaves=leaf_count, n_jobs=1, verbose=-1, **params)
    return model.fit(features, labels)


def generate_igd(training: Partition, validation: Partition) -> Candidates:
    # The most biased rows lie in a band at the decision boundary, which no linear detector fits.
    learners = [fit_logistic, fit_lightgbm]
    for fit_classifier in learners:
        classifier = fit_classifier(training.features, training.labels, class_weight="balanced")
        for fit_detector, min_p_rule in product(learners, [0, 0.6, 0.8, 0.95]):
            predict_scores = igd.fit_igd(classifier, fit_detector, validation.features, min_p_rule)
            name = f"{fit_classifier.__name__}, {fit_detector.__name__}, {min_p_rule=}"
            yield name, lambda rows, f=predict_scores: f(rows.features)


def fit_on_representation(training: Partition, transform: Callable) -> Callable:
    classifier = fit_logistic(transform(training.features), training.labels)
    return lambda rows: classifier.predict_proba(transform(rows.features))[:, 1]


def generate_ifair(training: Partition, _: Partition) -> Candidates:
    for prototype_count, fairness_weight in product([10, 20, 30], [0.01, 0.1, 1]):
        transform = ifair.fit_ifair(training.features[:600], prototype_count, fairness_weight)
        yield f"{prototype_count=}, {fairness_weight=}", fit_on_representation(training, transform)


def generate_pfr(training: Partition, _: Partition) -> Candidates:
    sample = training.take_rows(2000)
    for gamma in [0, 0.1, 0.5, 0.9]:
        eigenvectors = pfr.fit_pfr(sample.features, sample.deciles, gamma)
        for fraction in [0.25, 0.5, 0.75, 0.9]:
            projection = eigenvectors[:, : round(fraction * len(eigenvectors))]
            predict_scores = fit_on_representation(training, lambda X, p=projection: X @ p)
            yield f"{gamma=}, {fraction=}", predict_scores


def generate_glif(training: Partition, validation: Partition) -> Candidates:
    classifier = fit_lightgbm(training.features[:, :-1], training.labels)
    distances = NearestNeighbors(n_neighbors=150).fit(validation.features[:, :-1]).kneighbors()[0]
    graphs = {}

    def predict_scores(rows: Partition, radius: float, strength: float) -> np.ndarray:
        features, key = rows.features[:, :-1], (id(rows), radius)
        if key not in graphs:
            graphs[key] = glif.build_similarity_graph(features, radius)
        logits = classifier.predict(features, raw_score=True)
        return expit(glif.smooth_logits(logits, graphs[key], strength))

    for rank, strength in product([10, 50, 150], [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]):
        radius = float(np.median(distances[:, rank - 1]))
        yield f"{rank=}, {strength=}", partial(predict_scores, radius=radius, strength=strength)


def generate_repair(training: Partition, _: Partition) -> Candidates:
    classifier = fit_lightgbm(training.features[:, :-1], training.labels)

    def predict_scores(rows: Partition, strictness: float) -> np.ndarray:
        scores = classifier.predict_proba(rows.features[:, :-1])[:, 1]
        similarity = lf.Similarity(strictness=strictness)
        return lf.repair(rows.table, scores, PROTECTED, similarity, n_jobs=1)

    for strictness in STRICTNESS:
        yield f"{strictness=}", partial(predict_scores, strictness=strictness)


def generate_forest(
    training: Partition,
    _: Partition,
    *,
    grid: list[tuple[float, float | None]],
    class_weight: str | None = None,
) -> Candidates:
    for strictness, min_p_rule in grid:
        model = lf.CertifiedForestClassifier(
            protected=PROTECTED,
            similarity=lf.Similarity(strictness=strictness),
            min_p_rule=min_p_rule,
            pos_label=True,
            class_weight=class_weight,
            n_jobs=1,
        ).fit(training.table, training.labels)
        name = f"{strictness=}, {min_p_rule=}"
        yield name, lambda rows, m=model: m.predict_proba(rows.table)[:, 1]
