"""Four public fairness benchmarks, and two generators of loans that need no download."""

from lambdafair.datasets._dataset import Dataset
from lambdafair.datasets._loaders import load_adult, load_compas, load_crime, load_german
from lambdafair.datasets._loans import make_loans
from lambdafair.datasets._mortgages import make_mortgages

__all__ = [
    "Dataset",
    "load_adult",
    "load_compas",
    "load_crime",
    "load_german",
    "make_loans",
    "make_mortgages",
]
