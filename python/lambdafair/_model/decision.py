"""A cutoff: how users give it, how it is applied, and how it is printed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lambdafair import _core
from lambdafair._data.label_lookup import find_labels
from lambdafair._utils.messages import CUTOFF, Term, compose_message
from lambdafair._utils.validation import check_number

type CutoffLike = float | Mapping[Any, float] | None


class Cutoff(NamedTuple):
    """Decides the class at `class_index` where its probability is at least `probability`."""

    class_index: int
    probability: float

    @property
    def second_class_threshold(self) -> float:
        """The second class's probability at which the decision changes, up to rounding."""
        return self.probability if self.class_index == 1 else 1 - self.probability

    @property
    def min_second_class_score(self) -> float:
        """The equivalent cutoff on the second class, for scores that lack the first's column."""
        if self.class_index == 1:
            return self.probability
        # Without rounding, 1 - 0.9 is below a leaf's 0.1, and a tie would change sides.
        return math.nextafter(round(1 - self.probability, 15), 1)


def read_cutoff(
    cutoff: CutoffLike, classes: Sequence[Any], pos_label: Any = None, *, margin: float = 0.0
) -> Cutoff | None:
    """Validate a `cutoff` parameter, whose probability must be in [`margin`, 1 - `margin`]."""
    if cutoff is None:
        return None
    if len(classes) != 2:
        raise ValueError(
            compose_message(t"a {CUTOFF} needs two classes, but there are {len(classes)}")
        )
    if not isinstance(cutoff, Mapping):
        probability = check_number(CUTOFF, cutoff, margin, 1 - margin)
        if probability != 0.5 and is_number_ambiguous(classes, pos_label):
            first, second = (
                Term(f"cutoff={{{label!r}: {cutoff:g}}}", f"--cutoff {label}={cutoff:g}")
                for label in classes
            )
            raise ValueError(
                compose_message(
                    t"a cutoff of {cutoff:g} could be for the probability of {classes[0]!r} or of "
                    t"{classes[1]!r}. Name the class: {first} or {second}"
                )
            )
        return Cutoff(1, probability)
    if len(cutoff) != 1:
        raise ValueError(compose_message(t"{CUTOFF} must name one class, not {len(cutoff)}"))
    ((label, value),) = cutoff.items()
    (class_index,) = find_labels(classes, [label])
    if class_index < 0:
        raise ValueError(
            compose_message(t"{CUTOFF} names {label!r}, but the classes are {list(classes)}")
        )
    return Cutoff(class_index, check_number(CUTOFF, value, margin, 1 - margin))


def is_number_ambiguous(classes: Sequence[Any], pos_label: Any) -> bool:
    """Thresholding the wrong class's probability can select nearly all rows, and look fair."""
    if pos_label is None or list(classes) == [0, 1]:
        return False
    return find_labels(classes, [pos_label]) == [0]


def decide(probabilities: NDArray[np.float64], cutoff: Cutoff | None) -> NDArray[np.intp]:
    """Each row's class index, from a column per class. None decides the most probable class."""
    return _core.decide(np.asarray(probabilities, dtype=np.float64), cutoff)


def format_cutoff(cutoff: Cutoff | None, classes: Sequence[Any]) -> str:
    """Such as "1 where its probability is 0.1 or more, and otherwise 0"."""
    if cutoff is None:
        return "the most probable outcome"
    label, other = classes[cutoff.class_index], classes[1 - cutoff.class_index]
    probability = f"{cutoff.probability:g}"
    return f"{label} where its probability is {probability} or more, and otherwise {other}"


def describe_decision(cutoff: Cutoff | None, classes: Sequence[Any]) -> str:
    """A sentence that states the cutoff; empty without one."""
    return "" if cutoff is None else f"The decision is {format_cutoff(cutoff, classes)}."
