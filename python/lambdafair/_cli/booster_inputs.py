"""A file's columns and the distance, for a LightGBM or XGBoost model."""

from argparse import Namespace
from collections.abc import Collection
from copy import copy
from dataclasses import replace

from lambdafair._cli import inputs
from lambdafair._cli.booster_file import BoosterFile
from lambdafair._data.missing_values import parse_codes


def read_booster_inputs(
    options: Namespace, model: BoosterFile, extra_columns: Collection[str] = ()
) -> inputs.AuditInputs:
    """X holds the model's features and the protected columns; `data` also `extra_columns`."""
    stored = model.feature_names or options.columns
    if len(stored) != model.n_features:
        raise ValueError(
            f"{options.model} has no column names, so list its {model.n_features} features in "
            "order, with --columns a,b,c"
        )
    named = [*options.columns, *options.protected]
    settings = dict([*options.scales, *options.weights, *getattr(options, "monotonic", ())])
    # LightGBM stores an underscore for each space.
    spellings = {name.replace(" ", "_"): name for name in [*settings, *options.categorical, *named]}
    features = [spellings.get(name, name) for name in stored]
    all_columns = copy(options)
    all_columns.columns = options.columns or features
    # The model reads a numeric code as the number that it is.
    text_codes = {
        name: [code for code in codes if not parse_codes([code])]
        for name, codes in inputs.get_missing_values(all_columns).items()
    }
    columns = list(dict.fromkeys([*features, *named]))
    required_columns = [*columns, *extra_columns]
    table, data = inputs.read_input_table(options, required_columns, missing_values=text_codes)

    similarity = inputs.build_similarity(all_columns)
    excluded = {name: 0.0 for name in features if name not in all_columns.columns}
    similarity = replace(similarity, weights=excluded | dict(similarity.weights or {}))
    if model.feature_names is None and (unread := set(options.protected) - set(features)):
        raise ValueError(f"--protected names {min(unread)!r}, which the model does not read")
    X = model.restore_categories(data.select(columns).to_pandas(ignore_metadata=True), features)
    return inputs.AuditInputs(table, data, X, model.booster, options.protected, similarity)
