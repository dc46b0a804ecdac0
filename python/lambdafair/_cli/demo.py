"""`lambdafair demo`: a random forest's cliffs on synthetic loans, and a certified replacement."""

from argparse import Namespace
from typing import Any

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from lambdafair._cli.output import EXIT_SUCCESS, print_output
from lambdafair._data.similarity import Similarity
from lambdafair._estimators.certified_scorecard import CertifiedScorecardClassifier
from lambdafair._evaluation.audit import audit
from lambdafair._evaluation.probe import probe
from lambdafair._utils.formatting import format_percent
from lambdafair._utils.text_report import TextReport
from lambdafair.datasets import make_loans

_ROW_COUNT = 10_000
_FEATURES = ["income", "loan_amount", "credit_score", "debt_ratio", "prior_default"]
_SIMILARITY = Similarity(
    scales={"income": 200_000, "loan_amount": 50_000, "credit_score": 500, "debt_ratio": 1},
    weights={"prior_default": 0.15},
)


def run(options: Namespace) -> int:
    loans = make_loans(_ROW_COUNT)
    X_train, X_test, y_train, y_test = train_test_split(loans.X[_FEATURES], loans.y, random_state=0)
    # The exact probe reads a random forest without any extra, unlike a boosted model.
    incumbent = RandomForestClassifier(50, min_samples_leaf=20, random_state=0)
    incumbent.fit(X_train, y_train)
    scorecard = CertifiedScorecardClassifier(similarity=_SIMILARITY).fit(X_train, y_train)

    certificate = scorecard.certificate_[["allowed_change", "proven_change"]].map("{:.3f}".format)
    comparison = pd.DataFrame(
        {
            "random forest": _evaluate_model(incumbent, X_test, y_test),
            "certified scorecard": _evaluate_model(scorecard, X_test, y_test),
        }
    )
    blocks = [
        "Will a loan be repaid? The applicants are synthetic.\n"
        "The policy: two applicants' probabilities may differ by at most their distance.",
        f"1. The incumbent, a random forest\n{probe(incumbent, X_test, similarity=_SIMILARITY)}",
        TextReport(
            "2. A certified scorecard, which has no violation for any two inputs",
            [
                "The most that one scale, or another category, can move its probability:",
                certificate.reset_index(),
            ],
        ).text(),
        TextReport(
            f"3. The cost, on {len(X_test):,} new applicants", [comparison.reset_index(names="")]
        ).text(),
        "Next, on a model of your own: lambdafair probe --help",
    ]
    print_output("\n\n".join(blocks))
    return EXIT_SUCCESS


def _evaluate_model(model: Any, X: Any, y: Any) -> dict[str, str]:
    scores = model.predict_proba(X)[:, 1]
    result = audit(X, model, similarity=_SIMILARITY)
    return {
        "AUC": f"{roc_auc_score(y, scores):.3f}",
        "log loss": f"{log_loss(y, scores):.3f}",
        "accuracy": format_percent(model.score(X, y)),
        "violating pairs": f"{result.n_violations:,}",
    }
