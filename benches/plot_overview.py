"""Draws docs/images/overview.png: an unconstrained model beside a certified one, on test rows."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier

import lambdafair as lf
from harness import print_row, print_table

N_ROWS = 10_000
FEATURES = ["income", "loan_amount", "credit_score", "debt_ratio", "prior_default"]
STRICTNESS = 10
OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "images" / "overview.png"


def main() -> None:
    loans = lf.datasets.make_loans(2 * N_ROWS)
    X, y = loans.X[FEATURES], loans.y
    similarity = lf.Similarity(strictness=STRICTNESS)
    models = {
        "Gradient boosting": HistGradientBoostingClassifier(random_state=0),
        "Certified forest": lf.CertifiedForestClassifier(similarity=similarity),
    }
    for model in models.values():
        model.fit(X[:N_ROWS], y[:N_ROWS])
    figure = Figure((10, 4.6), layout="constrained")
    print_table(["model", "accuracy", "similar pairs", "violations"])
    for ax, (name, model) in zip(figure.subplots(1, 2), models.items(), strict=True):
        accuracy = model.score(X[N_ROWS:], y[N_ROWS:])
        audit = lf.audit(X[N_ROWS:], model, similarity=models["Certified forest"].similarity_)
        lf.plots.pairs(audit, ax=ax).set_title(f"{name}, accuracy {accuracy:.1%}")
        print_row(name, f"{accuracy:.4f}", f"{audit.n_similar_pairs:,}", f"{audit.n_violations:,}")
    figure.suptitle(
        f"All similar pairs of {N_ROWS:,} new synthetic applicants, at strictness {STRICTNESS}"
    )
    OUTPUT_PATH.parent.mkdir(exist_ok=True)
    figure.savefig(OUTPUT_PATH, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    main()
