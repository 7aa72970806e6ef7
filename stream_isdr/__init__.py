"""Sparse bit codes for streams, which never change as the data outgrows its range."""

from importlib import import_module
from typing import Any

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "errors": "IsdrError ConfigError DataError StateError ConnectorError",
    "sdr": "SDR SDRBatch",
    "encoders.scalar": "ScalarEncoder",
    "encoders.category": "CategoryEncoder",
    "encoders.record": "RecordEncoder",
    "learners": "Classifier Regressor",
    "anomaly": "AnomalyDetector",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
