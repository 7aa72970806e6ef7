"""The alert rules, the dashboard and the manual agree with what is exported."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from stream_isdr.monitor.limits import LIMITS
from tests.monitor.running import RANGE

PROJECT = Path(__file__).parents[2]
RULES, DASHBOARD, MANUAL = "docker/alerts.yml", "docker/grafana-dashboard.json", "docs/monitoring.md"


@pytest.fixture
def run(start):
    run = start(fields={"t": RANGE})
    run.send({"t": list(range(100))})
    return run


def named_in(file):
    return set(re.findall(r"\bisdr_\w+", (PROJECT / file).read_text()))


def test_every_metric_that_is_named_exists_and_the_manual_names_them_all(run):
    exported = set(re.findall(r"# TYPE (\w+)", run.get("/metrics").text))
    assert set() < named_in(RULES) <= exported and set() < named_in(DASHBOARD) <= exported
    assert named_in(MANUAL) == exported


def test_every_limit_that_is_named_exists_and_the_manual_names_them_all():
    patterns = re.findall(r'limit[=!~]+"([^"]+)"', (PROJECT / RULES).read_text())
    assert set() < {limit for pattern in patterns for limit in pattern.split("|")} <= set(LIMITS)
    assert set(re.findall(r"`(\w+)`", (PROJECT / MANUAL).read_text())) >= set(LIMITS)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries(run, tmp_path):
    panels = json.loads((PROJECT / DASHBOARD).read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", PROJECT / RULES, tmp_path / "queries.yml"], check=True)
    lint = subprocess.run(
        ["promtool", "check", "metrics"], input=run.get("/metrics").text, text=True, capture_output=True
    )
    assert all('instead of "bits"' in line for line in lint.stderr.splitlines())  # a code's width is no amount of bytes
