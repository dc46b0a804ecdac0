"""The result of a certified model's trade-off, and its printed form."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from lambdafair import plots
from lambdafair._estimators.certified_base import BaseCertifiedClassifier
from lambdafair._utils.formatting import format_rounded_down
from lambdafair._utils.text_report import TextReport, as_json_values
from lambdafair.plots._protocols import get_p_rule_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# `strictness` and `min_p_rule`.
type Policy = tuple[float, float | None]


@dataclass(frozen=True, repr=False, eq=False)
class CertifiedTradeoff:
    """The result of `tradeoff` for a certified model. Every metric is measured on test rows.

    Attributes
    ----------
    table : DataFrame
        A row per model: `model` ("certified" or "incumbent"), `strictness`, `min_p_rule`, `auc`,
        `log_loss`, `accuracy` and `selection_rate`; per protected feature `p_rule[<name>]`, and
        its 95% interval `p_rule_low[<name>]` to `p_rule_high[<name>]`; `p_rule_status` ("met",
        "inconclusive" or "not met"), `one_decision` and `pareto`.
    models : dict
        The fitted model for each `(strictness, min_p_rule)`.
    protected : tuple of str
        The features that have a p%-rule.
    test_row_count : int
        The number of rows that the metrics are measured on.
    notes : tuple of str
        The source of the test rows, and any limits of the metrics.

    Examples
    --------
    >>> import lambdafair as lf
    >>> loans = lf.datasets.make_loans(2000)
    >>> model = lf.CertifiedScorecardClassifier(loans.protected, selection_rate=0.7, pos_label=1)
    >>> result = lf.tradeoff(model, loans.X, loans.y, strictness=[1, 5])
    >>> result.models[5, None].similarity_.strictness
    5.0
    """

    __module__ = "lambdafair"

    table: pd.DataFrame
    models: dict[Policy, BaseCertifiedClassifier]
    protected: tuple[str, ...]
    test_row_count: int
    notes: tuple[str, ...]

    def plot(self, metric: str = "auc", ax: "Axes | None" = None) -> "Axes":
        """Plot the trade-off with `lambdafair.plots.tradeoff`.

        Parameters
        ----------
        metric : {"auc", "log_loss", "accuracy"}, default="auc"
            The column of `table` on the vertical axis.
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on. If None, a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.CertifiedScorecardClassifier(loans.protected, cutoff=0.7, pos_label=1)
        >>> ax = lf.tradeoff(model, loans.X, loans.y, strictness=[1, 5]).plot("log_loss")
        """
        return plots.tradeoff(self, metric, ax)

    def to_dict(self) -> dict[str, Any]:
        """Convert the metrics to JSON values.

        Returns
        -------
        dict
            `test_row_count`, `protected`, `notes`, and `table` as a list of rows. NaN is None.

        Examples
        --------
        >>> import lambdafair as lf
        >>> loans = lf.datasets.make_loans(2000)
        >>> model = lf.CertifiedScorecardClassifier(loans.protected, cutoff=0.7, pos_label=1)
        >>> lf.tradeoff(model, loans.X, loans.y, strictness=1).to_dict()["test_row_count"]
        500
        """
        names = ["test_row_count", "protected", "notes"]
        values = {name: getattr(self, name) for name in names}
        return as_json_values(values | {"table": self.table.to_dict("records")})

    def __repr__(self) -> str:
        return self._build_report().text()

    def _repr_html_(self) -> str:
        return self._build_report().html()

    def _build_report(self) -> TextReport:
        model = next(iter(self.models.values()))
        has_rule = self.table["min_p_rule"].notna().any()
        rows = [self._format_row(row) for row in self.table.to_dict("records")]
        cells = pd.DataFrame(rows, columns=["", *self._list_headers(), "remark"])
        omitted = [
            *([] if has_rule else ["min_p_rule"]),
            *([] if any(cells["remark"]) else ["remark"]),
        ]
        objectives = (
            "AUC, strictness and lowest p%-rule" if self.protected else "AUC and strictness"
        )
        legend = [f"* Pareto front: no other row is as good in {objectives}, and better in one."]
        pos_label = model._fitted.pos_label
        selected_class = model.classes_.tolist()[-1] if pos_label is None else pos_label
        legend.append(f"Selected rows are decided {selected_class!r}.")
        if self.protected:
            legend.append("The p%-rules have 95% intervals.")
        if self.protected and pos_label is None:
            legend.append("No class is named as favourable, so each is the lowest of any decision.")
        if has_rule:
            legend.append(
                "A rule is met if every interval reaches it, and inconclusive if only the "
                "estimates do."
            )
        return TextReport(
            f"Trade-off of {type(model).__name__} on {self.test_row_count:,} test rows",
            [cells.drop(columns=omitted), legend[0], " ".join([*legend[1:], *self.notes])],
        )

    def _list_headers(self) -> list[str]:
        p_rules = [f"p%-rule, {name}" for name in self.protected]
        return ["strictness", "min_p_rule", "AUC", "log loss", "selected", *p_rules]

    def _format_row(self, row: dict[str, Any]) -> list[str]:
        remark = "" if pd.isna(row["p_rule_status"]) else f"rule {row['p_rule_status']}"
        decision_remark = ""
        if row["one_decision"]:
            is_exact = row["selection_rate"] in (0, 1)
            decision_remark = "one decision" if is_exact else "nearly one decision"
        return [
            "*" if row["pareto"] else "",
            "incumbent" if row["model"] == "incumbent" else f"{row['strictness']:g}",
            _format_number(row["min_p_rule"], "g"),
            _format_number(row["auc"], ".4f"),
            _format_number(row["log_loss"], ".4f"),
            _format_number(row["selection_rate"], ".1%"),
            *(
                _format_interval(*(row[column] for column in get_p_rule_columns(name)))
                for name in self.protected
            ),
            ", ".join(filter(None, [decision_remark, remark])),
        ]


def _format_number(value: float, specification: str) -> str:
    return "-" if math.isnan(value) else format(value, specification)


def _format_interval(*values: float) -> str:
    if any(map(math.isnan, values)):
        return "-"
    return "{:.2f} ({:.2f} to {:.2f})".format(*(format_rounded_down(v, 2) for v in values))
