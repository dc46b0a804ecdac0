"""The fitted attributes of a certified model's `min_p_rule`."""

from dataclasses import asdict, fields
from typing import TYPE_CHECKING

import pandas as pd

from lambdafair._estimators.parity.messages import format_parity_summary, to_float
from lambdafair._model.fitted_model import FittedModel
from lambdafair._model.parity_metadata import GroupCalibration, ParityMetadata

_P_RULE_COLUMNS = [
    "p_rule",
    "p_rule_low",
    "training_p_rule",
    "p_rule_at_lower_rate",
    "p_rule_at_higher_rate",
]


class ParityMixin:
    """The tables and dicts are empty if `min_p_rule` was None."""

    if TYPE_CHECKING:

        @property
        def _fitted(self) -> FittedModel: ...

    @property
    def p_rule_(self) -> dict[str, float]:
        """Each protected feature's p%-rule, estimated for new rows; empty without `min_p_rule`."""
        features = self._parity.features if self._parity else []
        return {feature.name: to_float(feature.p_rule) for feature in features}

    @property
    def p_rule_met_(self) -> bool | None:
        """Whether every lower confidence bound reaches `min_p_rule`; None if that is None."""
        return self._parity.is_met if self._parity else None

    @property
    def n_unknown_(self) -> dict[str, int]:
        """The number of training rows of unknown group, per feature of `p_rule_`."""
        features = self._parity.features if self._parity else []
        return {feature.name: feature.unknown_count for feature in features}

    @property
    def p_rule_table_(self) -> pd.DataFrame:
        """A row per feature of `p_rule_`.

        `p_rule` and its one-sided 95% bound `p_rule_low` are for new rows. `training_p_rule` is
        for the training rows, as are `p_rule_at_lower_rate` and `p_rule_at_higher_rate`, at
        selection rates 0.05 either side of the model's.
        """
        features = self._parity.features if self._parity else []
        rows = [[getattr(feature, column) for column in _P_RULE_COLUMNS] for feature in features]
        index = pd.Index([feature.name for feature in features], name="feature")
        return pd.DataFrame(rows, index, _P_RULE_COLUMNS, dtype=float)

    @property
    def group_calibration_(self) -> pd.DataFrame:
        """A row per group of at least 10 training rows, for each feature of `p_rule_`.

        `bias` is the mean probability of `pos_label` less its observed rate. `calibration_error`
        is the mean absolute bias over the scores' deciles. The `baseline_` columns are for the
        additive model without the rule.
        """
        features = self._parity.features if self._parity else []
        rows = [{"feature": f.name, **asdict(group)} for f in features for group in f.groups]
        columns = ["feature", *(field.name for field in fields(GroupCalibration))]
        return pd.DataFrame(rows, columns=columns).set_index(["feature", "group"])

    def p_rule_summary(self) -> str:
        """Describe whether `min_p_rule` is met, how robustly, and at what loss of calibration.

        Returns
        -------
        str
            Plain text; empty if `min_p_rule` was None.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.CertifiedScorecardClassifier("sex", min_p_rule=0.8, pos_label=1)
        >>> "meets min_p_rule=0.8" in model.fit(loans.X, loans.y).p_rule_summary()
        True
        """
        return format_parity_summary(self._parity, self._fitted.pos_label) if self._parity else ""

    @property
    def _parity(self) -> ParityMetadata | None:
        stored = self._fitted.estimator_record["summaries"].get("parity")
        return None if stored is None else ParityMetadata.from_json(stored)
