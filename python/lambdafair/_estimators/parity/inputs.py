"""Reads the protected features whose p%-rule a fit must meet."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lambdafair._data.groups import Groups, read_group_column
from lambdafair._data.preprocessing import PreparedTable
from lambdafair._estimators.target import Target
from lambdafair._utils.messages import Term, Y, compose_message
from lambdafair._utils.validation import check_number
from lambdafair.metrics._inputs import check_same_rows
from lambdafair.metrics._memberships import Memberships, create_unknown_groups, read_memberships

MIN_P_RULE = Term("min_p_rule", "--min-p-rule")
_PROTECTED = Term("protected, or pass group_probabilities to fit", "--protected")
_MAX_GROUPS = 50
# The name of the protected feature if `group_probabilities` is one table.
_DEFAULT_NAME = "group"


def check_min_p_rule(min_p_rule: Any, target: Target) -> float:
    if len(target.classes) != 2:
        raise ValueError(
            compose_message(t"{MIN_P_RULE} needs two classes, but {Y} has {len(target.classes)}")
        )
    return check_number(MIN_P_RULE, min_p_rule, 0, 1)


def read_parity_features(
    prepared: PreparedTable, target: Target, y: Any, group_probabilities: Any
) -> dict[str, Memberships]:
    """The protected columns, then the features that only `group_probabilities` describes."""
    tables = list_probability_tables(group_probabilities)
    if not prepared.protected and not tables:
        raise ValueError(
            compose_message(t"{MIN_P_RULE} needs a column of groups; name it in {_PROTECTED}")
        )
    features = {}
    for name in dict.fromkeys([*prepared.protected, *tables]):
        if name not in tables:
            features[name] = Memberships(read_training_groups(name, prepared, target))
            continue
        check_same_rows(y=y, group_probabilities=tables[name], X=_get_index_source(prepared))
        groups = create_unknown_groups(len(target.codes))
        if name in prepared.protected:
            groups = read_limited_groups(name, prepared.read_protected_column(name), target.rows)
        memberships = read_memberships(tables[name], groups, "group_probabilities", target.rows)
        _check_group_count(f"group_probabilities for {name!r}", len(memberships.groups.labels))
        if np.isnan(memberships.estimate_rates(target.codes).rates).any():
            raise ValueError(
                f"group_probabilities do not distinguish the groups of {name!r}: a column is 0 in "
                "every row, or is a linear combination of the others. Drop or merge columns"
            )
        features[name] = memberships
    return features


def read_training_groups(name: str, prepared: PreparedTable, target: Target) -> Groups:
    """The groups of a protected column in the training rows; at least two."""
    # The order of the categories must not change the fitted model.
    values = prepared.read_protected_column(name)
    groups = read_limited_groups(name, values, target.rows, keep_order=False)
    if len(groups.labels) < 2:
        raise ValueError(
            f"protected column {name!r} has fewer than two known groups in "
            f"{len(groups.codes):,} sample(s), so the p%-rule is undefined"
        )
    return groups


def read_limited_groups(
    name: str, values: Any, rows: NDArray[np.intp] | None = None, *, keep_order: bool = True
) -> Groups:
    """The groups in `rows`, of which there may be at most _MAX_GROUPS."""
    groups = read_group_column(name, values, keep_order=keep_order)
    if rows is not None:
        groups = groups.select_rows(rows)
    _check_group_count(f"protected column {name!r}", len(groups.labels))
    return groups


def _check_group_count(source: str, group_count: int) -> None:
    if group_count > _MAX_GROUPS:
        raise ValueError(
            f"{source} has {group_count:,} distinct values, and the limit "
            f"is {_MAX_GROUPS} groups. Merge them into a few, for numbers with pandas.cut"
        )


def _get_index_source(prepared: PreparedTable) -> Any:
    """X if it has an index that `group_probabilities` could contradict."""
    source = prepared.frame.source
    return source if hasattr(source, "iloc") else None


def list_probability_tables(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    is_by_feature = isinstance(given, Mapping) and any(
        isinstance(table, Mapping) or np.ndim(table) == 2 for table in given.values()
    )
    if is_by_feature:
        return {str(name): table for name, table in given.items()}
    return {_DEFAULT_NAME: given}
