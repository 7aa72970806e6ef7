"""The examples, the demo and the README run, and links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    "anomaly_feed.py": "minute 2500: north is ",
    "long_running_learner.py": "at 30: predicted 0.0, true 0.0\nat 170: predicted 4.1, true 4.1\n",
    "forecast_demand.py": "seasons of 24 and 168 hours\n00:00  forecast ",
    "custom_parts.py": "neighbours share 9 bits, strangers 0",
}


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example(path, tmp_path):
    assert python(path, cwd=tmp_path).startswith(EXAMPLES[path.name])


@pytest.mark.parametrize("page", ["README.md", "docs/pipelines.md"])
def test_a_page_prints_what_it_says(page, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    assert python("-c", code, cwd=tmp_path).splitlines() == re.findall(r"^print\(.*  # ([^:\n]+)", code, re.MULTILINE)


def test_the_demo_shows_an_alert_stable_codes_and_lasting_learning(isdr):
    shown = isdr("demo").stdout
    assert re.search(r"2022-04-27T15:00 +91\.3 l/s", shown)  # the loss of water that began that afternoon
    assert "101 of 101 earlier codes are the same" in shown
    worst = {
        name: max(map(float, errors))
        for name, *errors in re.findall(r"^ (\w+)[^\d\n]+([\d.]+) +([\d.]+) *$", shown, re.M)
    }
    assert worst["extend"] < 0.05 and min(worst["clip"], worst["rescale"]) > 0.5


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                    page.name
                )
