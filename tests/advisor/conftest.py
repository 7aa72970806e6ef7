import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from stream_isdr.cli import main
from tests.browser import browser  # noqa: F401


@pytest.fixture(scope="session")
def iris():
    """Sorted by species, as published."""
    loaded = load_iris()
    names = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
    return pd.DataFrame(loaded.data, columns=names).assign(species=loaded.target_names[loaded.target])


@pytest.fixture(scope="session")
def skewed():
    """Four overlapping classes on a field with a long tail."""
    random = np.random.default_rng(0)
    risk = random.integers(4, size=8000)
    return pd.DataFrame({"amount": random.lognormal(3 * risk, 1.5), "risk": risk})


@pytest.fixture(scope="session")
def wide():
    """150 fields, of which two matter, and those only together."""
    values = np.random.default_rng(0).normal(size=(2000, 150))
    return pd.DataFrame(values).add_prefix("x").assign(y=values[:, 97] * values[:, 141] > 0)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Run `isdr` in this process, which saves loading the learners for each call. Returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stream_isdr.cli.terminal.report_to_standard_error", lambda: None)

    def run(*arguments, expect=0):
        status = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        assert status == expect
        return capfd.readouterr().out

    return run
