"""Online learners that read a record's bits, and keep what they learned when values leave their range."""

from stream_isdr.learners.estimators import Classifier, Regressor

__all__ = ["Classifier", "Regressor"]
