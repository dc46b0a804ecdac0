"""How many held-out decisions are proven stable, proven unstable or left undecided."""

import warnings

from sklearn.model_selection import train_test_split

import lambdafair as lf
from harness import format_duration, print_row, print_table, time_call

MODELS = {
    "λ-fair tree": lf.FairTreeClassifier(),
    "λ-fair tree, `stability_radius=0.3`": lf.FairTreeClassifier(stability_radius=0.3),
    "certified tree": lf.CertifiedTreeClassifier(),
    "certified forest": lf.CertifiedForestClassifier(),
}


def main():
    warnings.simplefilter("ignore", lf.exceptions.FairnessWarning)
    print_table(["data", "model", "accuracy", "proven stable", "undecided rows", "time per row"])
    for name in ["Adult", "COMPAS", "German", "Crime"]:
        data = getattr(lf.datasets, f"load_{name.lower()}")()
        X, X_test, y, y_test = train_test_split(data.X, data.y, test_size=0.2, random_state=0)
        for kind, model in MODELS.items():
            model.set_params(protected=data.protected).fit(X, y)
            proven = lf.stability(model, X_test)
            undecided = lf.stability(model, X_test, undecided=True) & ~proven
            elapsed = time_call(lambda m=model, rows=X_test: lf.stability(m, rows), 0.3)
            fractions = [
                f"{fraction:.3f}" for fraction in (model.score(X_test, y_test), proven.mean())
            ]
            undecided_text = f"{undecided.sum():,} of {len(X_test):,}"
            print_row(
                name, kind, *fractions, undecided_text, format_duration(elapsed / len(X_test))
            )


if __name__ == "__main__":
    main()
