"""The exact search, for ensembles of hard trees."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lambdafair import _core
from lambdafair._data.feature_arrays import RowIndices
from lambdafair._data.label_lookup import MISSING
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._evaluation.ensembles.candidates import Candidates
from lambdafair._evaluation.ensembles.compilation import CompiledModel
from lambdafair._evaluation.ensembles.trees import Floats
from lambdafair._evaluation.probe.findings import (
    CLIFF_COLUMNS,
    COUNT_COLUMNS,
    MAXIMUM_COLUMNS,
    Findings,
)


def search_exactly(
    job: _core.Job,
    compiled: CompiledModel,
    prepared: PreparedTable,
    rows: RowIndices,
    delta: float,
    directions: Mapping[str, int],
) -> Findings:
    candidates = compiled.candidates
    policies = [(feature, directions.get(name, 0)) for name, feature in candidates.items()]
    worst, reversals, totals, cliffs = compiled.core.probe(
        job, policies, prepared.similarity.output, delta, compiled.cutoff
    )
    # Feature -1 means no neighbour, and selects the None at the end of both arrays.
    names = np.array([*candidates, None], dtype=object)
    sentinel = np.array([None], dtype=object)
    cells = np.concatenate([*(feature.cells for feature in candidates.values()), sentinel])
    offsets = np.cumsum([0, *(len(feature.cells) for feature in candidates.values())])

    def build_neighbors(flat: Floats) -> pd.DataFrame:
        table = flat.reshape(-1, 4)
        features, indices = table[:, :2].T.astype(np.intp)
        labels = {"feature": names[features], "value": cells[offsets[features] + indices]}
        return pd.DataFrame(labels, dtype=object).assign(distance=table[:, 2], gap=table[:, 3])

    cliffs = cliffs.reshape(-1, len(CLIFF_COLUMNS))
    features, low, high, row_counts, worst_rows = cliffs[:, :5].T.astype(np.intp)
    ends = {"low": cells[offsets[features] + low], "high": cells[offsets[features] + high]}
    labelled = {end: np.where(pd.isna(labels), MISSING, labels) for end, labels in ends.items()}
    cliff_table = pd.DataFrame(labelled, dtype=object).assign(
        column=names[features],
        n_rows=row_counts,
        row=rows[worst_rows],
        distance=cliffs[:, 5],
        gap=cliffs[:, 6],
    )

    untested = tuple(name for name, feature in candidates.items() if _has_one_value(feature))
    columns = [*COUNT_COLUMNS, *MAXIMUM_COLUMNS]
    by_feature = pd.DataFrame(totals.reshape(-1, len(columns)), list(candidates), columns)
    # A column that the model does not read changes nothing.
    tested = dict.fromkeys([*prepared.similarity.columns, *prepared.protected, *candidates])
    return Findings(
        by_feature.reindex(list(tested), fill_value=0.0).drop(index=list(untested)),
        cliff_table,
        build_neighbors(worst),
        build_neighbors(reversals) if directions else None,
        untested,
        compiled.cutoff,
    )


def _has_one_value(feature: Candidates) -> bool:
    numbers = feature.row_numbers
    return len(feature.cells) == 1 and not (numbers != numbers[:1]).any()
