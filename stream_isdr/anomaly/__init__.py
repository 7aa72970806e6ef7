"""Anomaly detection: each field of each key is a series, which learns what is usual for itself."""

from stream_isdr.anomaly.detector import AnomalyDetector, Detection

__all__ = ["AnomalyDetector", "Detection"]
