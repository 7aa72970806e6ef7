"""Recommending encoder settings from a sample of records."""

from stream_isdr.advisor.advice import Advice, advise

__all__ = ["Advice", "advise"]
