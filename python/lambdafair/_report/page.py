"""The parts of the report, as the templates show them."""

from dataclasses import dataclass
from itertools import batched
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from lambdafair import plots
from lambdafair._data.groups import MIN_DISCLOSED_SIZE, MIN_GROUP_SIZE, UNKNOWN
from lambdafair._evaluation.audit import Audit
from lambdafair._evaluation.audit.formatting import describe_coverage, format_worst_pairs
from lambdafair._evaluation.model_introspection import is_certified, unwrap_estimator
from lambdafair._evaluation.probe.thresholds import format_probe_rate
from lambdafair._report import group_tables, model_tables, provenance
from lambdafair._report.assessment import Assessment
from lambdafair._report.calibration_plot import CALIBRATION_FIGURE_SIZE, plot_calibration
from lambdafair._report.formatting import format_affected_rows
from lambdafair._report.group_metrics import Decisions
from lambdafair._report.svg import render_svg
from lambdafair._utils.formatting import escape_control_characters, format_number, format_percent
from lambdafair.plots import _pairs, _trees

_SOURCE_DESCRIPTIONS = {
    "given": "chosen",
    "default": "the default",
    "std": "its standard deviation",
    "range": "its range",
}
# Cohen's conventions for a medium and a small association.
_STRONG, _WEAK = 0.3, 0.1
_MAX_PROXIES = 20
_MAX_PRINTED_COLUMNS = 6


@dataclass(frozen=True)
class Page:
    title: str
    assessment: Assessment
    # The second model, if there is one.
    comparison: Assessment | None
    # Columns outside the distance that the scores may depend on.
    excluded_columns: list[str]
    proxies: pd.DataFrame
    show_rows: bool

    @property
    def audit(self) -> Audit:
        return self.assessment.audit

    @property
    def decisions(self) -> Decisions:
        return self.assessment.decisions

    @property
    def groups(self) -> dict[str, pd.DataFrame]:
        return self.assessment.groups

    @property
    def model(self) -> Any:
        """The lambdafair model whose probabilities are the scores, or None."""
        return unwrap_estimator(self.assessment.model)

    def render(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("lambdafair._report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {
            "percent": format_percent,
            "number": "{:,}".format,
            "printable": escape_control_characters,
            "format_group_table": group_tables.format_group_table,
            "describe_reference": group_tables.describe_reference,
            "describe_coverage": describe_coverage,
        }
        return environment.get_template("page.html").render(
            page=self,
            audit=self.audit,
            model=self.model,
            check=self.assessment.check,
            probe=self.assessment.probe,
            performance=self.assessment.performance,
            model_tables=model_tables,
            provenance=provenance,
            format_probe_rate=format_probe_rate,
            estimate_note=group_tables.ESTIMATE_NOTE,
            max_groups=group_tables.MAX_GROUPS,
            min_group_size=MIN_GROUP_SIZE,
            min_disclosed_size=MIN_DISCLOSED_SIZE,
            headline_ratio=group_tables.find_headline_ratio(self.groups),
            is_one_decision=group_tables.is_one_decision(self.groups),
        )

    def has_certificate(self) -> bool:
        """Whether the model is certified under its own distance, which may not be the audit's."""
        model = self.model
        return hasattr(model, "certificate_") and is_certified(model, model.similarity_)

    def has_p_rule_table(self) -> bool:
        return len(getattr(self.model, "p_rule_table_", ())) > 0

    def list_column_ratios(self) -> list[group_tables.HeadlineRatio]:
        """The p%-rule of each protected column on its own, if there are several."""
        names = [name for name in self.audit.protected if name in self.groups]
        ratios = [group_tables.find_headline_ratio({name: self.groups[name]}) for name in names]
        return list(filter(None, ratios)) if len(self.groups) > 1 else []

    def count_affected_rows(self) -> int:
        return int(np.count_nonzero(self.audit.per_person["n_violations"]))

    def count_isolated_rows(self) -> int:
        return int(np.count_nonzero(self.audit.per_person["n_similar"] == 0))

    def is_constant(self) -> bool:
        return bool(np.ptp(self.audit.scores, axis=0).max() <= 1e-6)

    def compute_same_decision(self) -> float:
        return self.audit.same_decision(self.decisions.resolve_cutoff(self.audit))

    def has_small_groups(self) -> bool:
        tables = self.groups.values()
        return any(table["small"].drop(UNKNOWN, errors="ignore").any() for table in tables)

    def format_distance(self) -> pd.DataFrame:
        similarity, rows = self.audit.similarity, []
        scales, weights = similarity.scales or {}, similarity.weights or {}
        for name, source in similarity.sources.items():
            if name in scales:
                small, scale = format_number(scales[name] / 100), format_number(scales[name])
                formatted = f"a difference of {small} allows 0.01, and {scale} allows any gap"
            elif weights[name] == 1:
                formatted = "another label allows any gap"
            else:
                formatted = f"another label allows {format_number(weights[name])}"
            origin = _SOURCE_DESCRIPTIONS.get(source, source)
            if source != "given" and similarity.strictness != 1:
                origin += f", at strictness {similarity.strictness:g}"
            rows.append([name, formatted, origin])
        return pd.DataFrame(
            rows, columns=["column", "gap in scores that a difference allows", "set by"]
        )

    def format_by_distance(self) -> pd.DataFrame:
        bands = self.audit.by_distance(5)
        ends = zip(bands["distance_from"], bands["distance_to"], strict=True)
        return pd.DataFrame(
            {
                "distance between the two": [f"{low:.1f} to {high:.1f}" for low, high in ends],
                "similar pairs": bands["n_similar_pairs"].map("{:,}".format),
                "treated alike": bands["fairness"].map(format_percent),
            }
        )

    def format_worst_pairs(self) -> pd.DataFrame:
        scores, pairs = self.audit.scores, self.audit.worst_pairs
        formatted = format_worst_pairs(self.audit, len(pairs))
        if scores.ndim == 1:
            pair_scores = scores[pairs[["row_a", "row_b"]].to_numpy()]
            formatted.insert(1, "scores", [f"{a:.4f}, {b:.4f}" for a, b in pair_scores])
        names = {"gap": "gap in scores", "mostly from": "what adds most to the distance"}
        return formatted.rename(columns=names)

    def format_worst_rows(self) -> list[pd.DataFrame]:
        """Tables that each fit a printed page, and each begin with the row position."""
        rows = format_affected_rows(self.audit)
        batches = batched(range(1, rows.shape[1]), _MAX_PRINTED_COLUMNS, strict=False)
        return [rows.iloc[:, [0, *indices]] for indices in batches]

    def format_group_violations(self) -> pd.DataFrame:
        return group_tables.format_group_violations(self.audit)

    def has_very_many_groups(self) -> bool:
        sizes = [*map(len, self.groups.values()), *self.audit.per_group.groupby("column").size()]
        return bool(max(sizes, default=0) > group_tables.MAX_GROUPS)

    def list_unchecked_columns(self) -> list[str]:
        checked = set(self.proxies["input"])
        return [name for name in self.excluded_columns if name not in checked]

    def list_strong_proxies(self) -> list[tuple[str, str]]:
        strong = self.proxies[self.proxies["association"] >= _STRONG]
        return list(zip(strong["input"], strong["protected"], strict=True))

    def format_proxies(self) -> pd.DataFrame:
        proxies = self.proxies[self.proxies["association"] >= _WEAK].head(_MAX_PROXIES)
        formatted = [
            f"{v:.2f}, {'strong' if v >= _STRONG else 'weak'}" for v in proxies["association"]
        ]
        return proxies.assign(association=formatted).rename(
            columns={"protected": "protected column that it reveals"}
        )

    def render_pairs(self) -> str:
        return render_svg(plots.pairs, self.audit, _pairs.PAIRS_FIGURE_SIZE)

    def render_calibration(self, curves: dict[str, Any]) -> str:
        return render_svg(plot_calibration, curves, CALIBRATION_FIGURE_SIZE)

    def render_tree(self) -> str:
        return render_svg(plots.tree, self.model, _trees.compute_tree_figure_size(self.model))

    def render_leaves(self) -> str:
        return render_svg(plots.leaves, self.model, _trees.LEAVES_FIGURE_SIZE)
