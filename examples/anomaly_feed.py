"""Watch a fleet of sensors, and print one line per incident."""

import numpy as np

from stream_isdr import AnomalyDetector

rng = np.random.default_rng(0)
detector = AnomalyDetector(key="pump", time="time")

for minute in range(3000):
    # Each pump has its own level and unit; none is given a range.
    pressures = {"north": 4 + 0.05 * rng.normal(), "south": 610 + 30 * np.sin(minute / 20) + rng.normal()}
    if minute >= 2500:
        pressures["north"] -= 1  # a leak
    records = [{"pump": pump, "time": 1_800_000_000 + 60 * minute, "pressure": p} for pump, p in pressures.items()]
    results = detector.detect_many(records)
    for row in np.flatnonzero(results["anomaly"]):
        print(f"minute {minute}: {records[row]['pump']} is {results['anomaly_reason'][row]}")
