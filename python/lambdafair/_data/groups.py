"""The one reader of protected groups: for the metrics, the audit, the report and the network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lambdafair._data.columns import as_vector, encode_categories
from lambdafair._data.label_lookup import find_labels
from lambdafair._utils.formatting import format_value

UNKNOWN = "(unknown)"
# A smaller group's rate is too noisy to be a reference or a headline metric.
MIN_GROUP_SIZE = 30
# A smaller group's rate discloses the decisions of individuals.
MIN_DISCLOSED_SIZE = 10
# `bin_numeric_groups` cuts a feature with more distinct numbers into quartiles.
_MAX_NUMERIC_GROUPS = 12

# Both patterns apply to a label's lower-case words, joined by single spaces. These phrases mark a
# non-response wherever they occur, as in "Sex Not Available" or "Other/Unknown".
_NON_RESPONSE_PHRASE = re.compile(
    r"\b(unknown|unidentified|undisclosed|unreported|unrecorded|unanswered|unavailable|withheld|declined?s?"
    r"|refused|no (answer|response|data|information)|non ?response|free form text only"
    r"|not (known|available|applicable|provided|given|stated|reported|recorded|disclosed"
    r"|declared|answered|collected|asked|obtained)|(do not|don t|dont) know"
    r"|(prefers?|preferred|rather|choose|chose) not|(not|don t|dont) (wish|want) to"
    r"|did not (answer|respond|disclose|say|state|report|specify|(self )?identify))\b"
)
# These must be the whole label: "Asian, unspecified" is a group.
_NON_RESPONSE_LABEL = re.compile(
    r"((sex|gender|race|ethnicity|age|religion|data|value) )?"
    r"(missing|unspecified|undetermined|undeclared|unstated|unsure|unk|xna|n a|nan|null|blank"
    r"|not (specified|indicated|identified|sure)( (by|in|on) .*)?)"
)
_NON_RESPONSE_SYMBOL = re.compile(r"[?.-]+|<NA>|(?i:n/a)\b.*")


@dataclass(frozen=True)
class Groups:
    """Each row's index in `labels`, or -1 where the group is unknown."""

    codes: NDArray[np.intp]
    labels: list[Any]
    # The labels that were read as unknown, except those of under MIN_DISCLOSED_SIZE rows.
    unknown_labels: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The labels as text. A missing value turns 0 and 1 into floats, but not into "0.0"."""
        return list(map(format_value, self.labels))

    def count_rows(self) -> NDArray[np.intp]:
        """The row count of each label."""
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    def select_labels(self, indices: Sequence[int]) -> Groups:
        """Keep the labels at `indices`, in that order. All other rows become unknown."""
        if list(indices) == list(range(len(self.labels))):
            return self
        new_codes = np.full(len(self.labels) + 1, -1, dtype=np.intp)
        new_codes[list(indices)] = np.arange(len(indices))
        labels = [self.labels[index] for index in indices]
        return Groups(new_codes[self.codes], labels, self.unknown_labels)

    def select_rows(self, rows: NDArray[np.intp]) -> Groups:
        """Keep these rows, and the labels that occur in them."""
        groups = Groups(self.codes[rows], self.labels, self.unknown_labels)
        return groups.select_labels(np.flatnonzero(groups.count_rows()).tolist())


def read_group_column(name: str, values: Any, *, keep_order: bool = True) -> Groups:
    """Read one protected feature. Missing values and non-responses are unknown.

    Labels are sorted, except that an ordered category keeps its order if `keep_order` is true.
    """
    values = as_vector(name, values)
    groups = Groups(*encode_categories(values, name))
    labels = groups.labels
    unknown = {index for index, label in enumerate(labels) if _is_non_response(label)}
    if unknown:
        counts = groups.count_rows()
        disclosed = [
            format_value(labels[i]) for i in sorted(unknown) if counts[i] >= MIN_DISCLOSED_SIZE
        ]
        groups = Groups(groups.codes, labels, tuple(disclosed))
    order: Sequence[int] = range(len(labels))
    if keep_order and (categories := get_ordered_categories(values)):
        order = [index for index in dict.fromkeys(find_labels(labels, categories)) if index >= 0]
    return groups.select_labels([index for index in order if index not in unknown])


def get_ordered_categories(values: Any) -> list[Any]:
    """The categories of a result of `as_vector`, in order; empty unless they are ordered."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories.tolist() if dtype.ordered else []
    if isinstance(dtype, nw.Enum):
        return list(dtype.categories)
    if isinstance(dtype, nw.Categorical) and values.implementation.is_pyarrow():
        column = values.to_native()
        return column.combine_chunks().dictionary.to_pylist() if column.type.ordered else []
    return []


def bin_numeric_groups(groups: Groups) -> Groups:
    """Cut a feature with many distinct numbers in ascending order, such as age, into quartiles."""
    codes, labels = groups.codes, groups.labels
    if len(labels) <= _MAX_NUMERIC_GROUPS or isinstance(labels[0], str):
        return groups
    edges = np.unique(np.quantile(codes[codes >= 0], [0, 0.25, 0.5, 0.75], method="higher"))
    starts = edges.astype(np.intp).tolist()
    ends = [*(start - 1 for start in starts[1:]), len(labels) - 1]
    names = [f"{labels[low]:g} to {labels[high]:g}" for low, high in zip(starts, ends, strict=True)]
    return Groups(np.searchsorted(edges, codes, side="right") - 1, names, groups.unknown_labels)


def intersect_groups(left: Groups, right: Groups) -> Groups:
    """The combinations that occur. A row that is unknown in either feature is unknown."""
    is_known = (left.codes >= 0) & (right.codes >= 0)
    width = len(right.labels)
    known_codes, pairs = pd.factorize((left.codes * width + right.codes)[is_known], sort=True)
    codes = np.full(len(is_known), -1, dtype=np.intp)
    codes[is_known] = known_codes
    left_names, right_names = left.names, right.names
    labels = [f"{left_names[pair // width]}, {right_names[pair % width]}" for pair in pairs]
    return Groups(codes, labels, tuple(dict.fromkeys(left.unknown_labels + right.unknown_labels)))


def _is_non_response(label: Any) -> bool:
    if not isinstance(label, str):
        return False
    words = " ".join(re.findall(r"[^\W_]+", label.lower()))
    return bool(
        _NON_RESPONSE_PHRASE.search(words)
        or _NON_RESPONSE_LABEL.fullmatch(words)
        or _NON_RESPONSE_SYMBOL.fullmatch(label)
    )
