"""The adversarially debiased network."""

from lambdafair._estimators.adversarial.estimator import (
    AdversarialClassifier as AdversarialClassifier,
)
