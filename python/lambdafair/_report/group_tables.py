"""Tables by protected group, as the report and the command disclose and format them."""

from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.groups import (
    MIN_DISCLOSED_SIZE,
    MIN_GROUP_SIZE,
    UNKNOWN,
    intersect_groups,
)
from lambdafair._data.label_lookup import MISSING, find_labels
from lambdafair._evaluation.audit import Audit
from lambdafair._utils.formatting import format_percent, format_value
from lambdafair._utils.messages import Term, compose_message
from lambdafair._utils.validation import suggest_closest_name

if TYPE_CHECKING:
    from lambdafair.metrics._memberships import Memberships

MAX_GROUPS = 40
ESTIMATE_NOTE = (
    "Estimated by regression on group probabilities, assuming that they are calibrated and, within "
    "each group, independent of the decision and the outcome."
)
REFERENCE = Term("reference", "--reference")
_ERROR_RATES = {"false_negative_rate": "wrongly refused", "false_positive_rate": "wrongly favoured"}
_WITHHELD_NOTE = f"under {MIN_DISCLOSED_SIZE} people, so no rates are given"


class HeadlineRatio(NamedTuple):
    """The lowest selection rate over the highest, among a table's groups that are not small."""

    ratio: float
    feature: str
    lowest_group: str
    highest_group: str


def build_group_tables(
    protected: Mapping[str, Memberships],
    selected: NDArray[np.bool_],
    truth: NDArray[np.bool_] | None,
    pos_label: Any,
    reference: Any,
) -> dict[str, pd.DataFrame]:
    """`metrics.group_table` per feature and for all together, without tiny groups' rates."""
    # Imported late, since the command's plain audit needs no SciPy.
    from lambdafair.metrics._confusion import compute_group_confusion
    from lambdafair.metrics._estimated_confusion import estimate_group_confusion
    from lambdafair.metrics._memberships import Memberships
    from lambdafair.metrics._table import build_group_table

    features, references = dict(protected), _resolve_references(protected, reference)
    # The probabilities of each feature do not determine those of their intersection.
    known = {name: f.groups for name, f in protected.items() if f.probabilities is None}
    if len(known) > 1:
        name, joined = " and ".join(known), reduce(intersect_groups, known.values())
        features[name] = Memberships(joined)
        if known.keys() <= references.keys():
            label = ", ".join(references[feature] for feature in known)
            if label in np.array(joined.labels)[joined.count_rows() >= MIN_DISCLOSED_SIZE]:
                references[name] = label
    tables = {}
    for name, feature in features.items():
        is_estimated = feature.probabilities is not None
        counts = (
            estimate_group_confusion(feature, selected, truth)
            if is_estimated
            else compute_group_confusion(feature.groups, selected, truth)
        )
        table = build_group_table(counts, pos_label, truth is not None, references.get(name))
        tables[name] = _withhold_tiny_groups(table)
        tables[name].attrs |= {
            "is_one_decision": counts.is_one_decision,
            "is_estimated": is_estimated,
            "selection_rate": float(selected.mean()),
        }
    return tables


def _resolve_references(protected: Mapping[str, Memberships], reference: Any) -> dict[str, str]:
    """Each feature's chosen group, from a label, a list of labels, or a mapping by feature."""
    if isinstance(reference, Mapping):
        requests = [(str(feature), label) for feature, label in reference.items()]
    else:
        labels = reference if isinstance(reference, list | tuple) else [reference]
        requests = [_split_reference(protected, label) for label in labels if label is not None]
    references: dict[str, str] = {}
    for feature, label in requests:
        if feature not in protected:
            hint = suggest_closest_name(feature, list(protected))
            raise ValueError(
                compose_message(t"{REFERENCE} names {feature!r}, which is not protected.{hint}")
            )
        if feature in references:
            raise ValueError(compose_message(t"{REFERENCE} names two groups of {feature!r}"))
        groups, sizes = protected[feature].groups, protected[feature].count_rows()
        index = find_labels(groups.names, [label])[0]
        if index < 0 or sizes[index] < MIN_DISCLOSED_SIZE:
            choices = np.array(groups.names)[sizes >= MIN_DISCLOSED_SIZE][:20].tolist()
            raise ValueError(
                compose_message(
                    t"{REFERENCE} {label!r} is not among the known groups of {feature!r} with at "
                    t"least {MIN_DISCLOSED_SIZE} people: {choices}"
                )
            )
        references[feature] = groups.names[index]
    return references


def _split_reference(protected: Mapping[str, Memberships], label: Any) -> tuple[str, Any]:
    """The feature and the group that "GROUP" or "FEATURE=GROUP" names."""
    matches = [
        name for name, f in protected.items() if find_labels(f.groups.names, [label]) != [-1]
    ]
    if len(matches) == 1:
        return matches[0], label
    for name in protected:
        if str(label).startswith(f"{name}="):
            return name, str(label).removeprefix(f"{name}=")
    if len(protected) == 1:
        return next(iter(protected)), label
    form = Term("reference={feature: group}", "--reference COLUMN=GROUP")
    cause = f"a group of each of {matches}" if matches else f"no known group of {list(protected)}"
    raise ValueError(compose_message(t"{REFERENCE} {label!r} is {cause}; use {form}"))


def _withhold_tiny_groups(table: pd.DataFrame) -> pd.DataFrame:
    is_tiny = table["count"] < MIN_DISCLOSED_SIZE
    if is_tiny.any():
        table = table.astype({"selected": "Int64"})
        table.loc[is_tiny, table.columns.difference(["count", "small", "note"])] = np.nan
        table.loc[is_tiny, "note"] = _WITHHELD_NOTE
    return table


def is_one_decision(tables: Mapping[str, pd.DataFrame]) -> bool:
    return any(table.attrs["is_one_decision"] for table in tables.values())


def find_headline_ratio(tables: Mapping[str, pd.DataFrame]) -> HeadlineRatio | None:
    """The lowest p%-rule of any table. A chosen reference does not change it."""
    matches = []
    for name, table in tables.items():
        large = table[~table["small"]].drop(UNKNOWN, errors="ignore")
        if len(large) > 1 and large["selected"].any() and not table.attrs["is_one_decision"]:
            large = large.sort_values("selection_rate", kind="stable")
            low, high = large.iloc[0], large.iloc[-1]
            # One division, so that exactly four fifths is 0.8.
            ratio = low["selected"] * high["count"] / (high["selected"] * low["count"])
            if table.attrs["is_estimated"]:
                # The counts are rounded.
                ratio = low["selection_rate"] / high["selection_rate"]
            matches.append(HeadlineRatio(float(ratio), name, str(low.name), str(high.name)))
    return min(matches, default=None)


def describe_reference(table: pd.DataFrame) -> str:
    text = "There is no reference group, and so no impact ratio."
    if (reference := table.attrs["reference"]) is not None:
        text = f"The reference group of the impact ratios is {reference!r}."
    return f"{text} {ESTIMATE_NOTE}" if table.attrs["is_estimated"] else text


def format_group_table(table: pd.DataFrame) -> pd.DataFrame:
    """Format a group table for display."""
    is_shown, pooled = select_shown_groups(table["count"])
    table = table[is_shown]
    ratios = table[["impact_ratio", "impact_ratio_low", "impact_ratio_high"]].to_numpy()
    columns = {
        "group": table.index,
        "people": [f"{count:,}" for count in table["count"]],
        "favoured": [_format_rate(rate) for rate in table["selection_rate"]],
        "impact ratio (95% interval)": [
            "-" if np.isnan(ratio) else f"{format_percent(ratio, 1)} ({low:.1%} to {high:.1%})"
            for ratio, low, high in ratios
        ],
        **{
            name: list(map(_format_rate, table[key]))
            for key, name in _ERROR_RATES.items()
            if key in table
        },
    }
    notes = [
        "; ".join(filter(None, [f"small group (under {MIN_GROUP_SIZE})" if small else "", note]))
        for small, note in zip(table["small"], table["note"], strict=True)
    ]
    notes = [note.replace("whose y_true", "whose real outcome") for note in notes]
    return append_rows(pd.DataFrame(columns | ({"note": notes} if any(notes) else {})), pooled)


def format_group_violations(audit: Audit) -> pd.DataFrame:
    """Format `Audit.per_group` for display."""
    tables = []
    for name in audit.protected:
        groups = audit.per_group.loc[[name]].droplevel("column").rename(index={MISSING: UNKNOWN})
        is_shown, pooled = select_shown_groups(groups["n_people"])
        groups = groups[is_shown]
        is_tiny = groups["n_people"] < MIN_DISCLOSED_SIZE
        columns = {
            "group": groups.index.map(format_value),
            "people": groups["n_people"].map("{:,}".format),
            "their similar pairs treated alike": groups["fairness"]
            .map(format_percent)
            .astype(str)
            .mask(is_tiny, "-"),
        }
        if "n_scored_lower" in groups:
            lower = (groups["n_scored_lower"] / groups["n_violations"]).mask(is_tiny)
            columns["their violations in which they score lower"] = [
                "-" if np.isnan(fraction) else f"{fraction:.0%}" for fraction in lower
            ]
        tables.append(append_rows(pd.DataFrame(columns), pooled))
        tables[-1].insert(0, "protected column", name)
    return pd.concat(tables)


def select_shown_groups(sizes: pd.Series) -> tuple[NDArray[np.bool_], list[dict[str, str]]]:
    """Which groups are listed by name, and the row, if any, that pools the tiny ones."""
    is_unknown = sizes.index == UNKNOWN
    is_tiny = (sizes < MIN_DISCLOSED_SIZE).to_numpy() & ~is_unknown
    is_largest = (sizes.rank(method="first", ascending=False) <= MAX_GROUPS).to_numpy()
    count = np.count_nonzero(is_tiny)
    label = (
        f"({count:,} {'group' if count == 1 else 'groups'} of under {MIN_DISCLOSED_SIZE} people)"
    )
    pooled = [{"group": label, "people": f"{sizes[is_tiny].sum():,}"}] if count else []
    return (is_largest & ~is_tiny) | is_unknown, pooled


def append_rows(table: pd.DataFrame, rows: list[dict[str, str]]) -> pd.DataFrame:
    filled = [dict.fromkeys(table.columns, "-") | row for row in rows]
    return pd.DataFrame([*table.to_dict("records"), *filled], columns=table.columns)


def _format_rate(rate: float) -> str:
    return "-" if np.isnan(rate) else f"{rate:.1%}"
