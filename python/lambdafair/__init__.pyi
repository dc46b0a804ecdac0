# The names that __init__.py imports lazily, for type checkers.
from lambdafair import datasets as datasets
from lambdafair import exceptions as exceptions
from lambdafair import imputation as imputation
from lambdafair import metrics as metrics
from lambdafair import plots as plots
from lambdafair import published as published
from lambdafair._data.similarity import FrozenSimilarity as FrozenSimilarity
from lambdafair._data.similarity import Similarity as Similarity
from lambdafair._estimators.adversarial import AdversarialClassifier as AdversarialClassifier
from lambdafair._estimators.certified_forest import (
    CertifiedForestClassifier as CertifiedForestClassifier,
)
from lambdafair._estimators.certified_scorecard import (
    CertifiedScorecardClassifier as CertifiedScorecardClassifier,
)
from lambdafair._estimators.certified_tree import CertifiedTreeClassifier as CertifiedTreeClassifier
from lambdafair._estimators.fair_tree import FairTreeClassifier as FairTreeClassifier
from lambdafair._estimators.persistence import load as load
from lambdafair._evaluation.audit import Audit as Audit
from lambdafair._evaluation.audit import FairnessScorer as FairnessScorer
from lambdafair._evaluation.audit import audit as audit
from lambdafair._evaluation.audit.fairness_check import FairnessCheck as FairnessCheck
from lambdafair._evaluation.probe import Probe as Probe
from lambdafair._evaluation.probe import probe as probe
from lambdafair._evaluation.repair import repair as repair
from lambdafair._evaluation.stability import stability as stability
from lambdafair._evaluation.tradeoff import CertifiedTradeoff as CertifiedTradeoff
from lambdafair._evaluation.tradeoff import Tradeoff as Tradeoff
from lambdafair._evaluation.tradeoff import tradeoff as tradeoff
from lambdafair._model.explanation import Explanation as Explanation
from lambdafair._report import Report as Report
from lambdafair._report import report as report

__version__: str
