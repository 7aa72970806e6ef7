"""Learn one record at a time, survive a restart, and keep the old range when the input moves on."""

import math
import random
import tempfile
from pathlib import Path

from stream_isdr import Regressor


def power(speed):
    return math.sin(speed / 8) + speed / 50


def learn(model, low, high):
    for _ in range(10_000):
        speed = random.uniform(low, high)
        model.learn_one({"speed": speed}, power(speed))


random.seed(0)
with tempfile.TemporaryDirectory() as folder:
    model = Regressor()
    learn(model, 0, 100)
    model.save(Path(folder, "model.isdr"))

    model = Regressor.load(Path(folder, "model.isdr"))
    learn(model, 100, 200)

for speed in (30, 170):
    print(f"at {speed}: predicted {model.predict_one({'speed': speed}):.1f}, true {power(speed):.1f}")
