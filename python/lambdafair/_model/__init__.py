"""A fitted model, usable without scikit-learn."""
