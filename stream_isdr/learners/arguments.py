"""Checking what the estimators are given, and answering in the same kind of container."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from river.utils.dataframe import into_frame, to_native_series

from stream_isdr.compiling import Array
from stream_isdr.errors import DataError
from stream_isdr.fields.frames import as_column
from stream_isdr.fields.values import as_number, as_numbers

SEVERAL = (dict, list, tuple, set)  # what is refused as a target
LARGEST_WEIGHT = 1e150  # whose square is still finite


def checked_targets(y: Any, count: int, learner: str) -> Any:
    y = as_column(y)
    if len(y) != count:
        raise DataError(f"expected a target for each of the {count} records, got {len(y)}")
    if getattr(y, "dtype", object) == np.dtype(object) and any(isinstance(each, SEVERAL) for each in y):
        raise DataError(f"y: expected one value for each record; use a {learner} for each target")
    return y


def checked_weights(w: Any, count: int) -> Array:
    weights = as_numbers(as_column(w)) if np.ndim(w) else np.full(count, as_number(w))
    if len(weights) != count:
        raise DataError(f"w: expected a weight for each of the {count} records, got {len(weights)}")
    if len(wrong := weights[~((weights >= 0) & (weights < LARGEST_WEIGHT))]):
        raise DataError(f"w: expected a finite number from 0 up, got {wrong[0]}")
    return weights


def like(X: Any, predictions: Array) -> Any:
    """A series for a data frame, and otherwise the array."""
    if not is_into_dataframe(X):
        return predictions
    values = predictions.tolist() if predictions.dtype == object else predictions
    return to_native_series(values, name="prediction", like=into_frame(X))
