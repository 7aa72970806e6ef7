"""`isdr forecast` from topic to topic."""

from tests.connectors.kafka.conftest import job, kafka, one_client  # noqa: F401
from tests.connectors.kafka.workers import assert_undisturbed, readings, run, run_and_crash


@one_client
def test_a_stop_and_a_crash_change_no_forecast(kafka, job, monkeypatch):  # noqa: F811
    topic, settings = job("forecast")
    settings |= {"target": "load", "forecast.horizon": 3, "calibration.records": 50}
    for start, finish in enumerate([run, lambda settings: run_and_crash(settings, monkeypatch), run]):
        kafka.send(topic, readings(300, sensors=3 + start, start=300 * start), key="sensor")
        finish(settings)
    assert_undisturbed(kafka, topic, settings)
    assert len(kafka.rows(f"{topic}-out")[-1]["forecast"]) == 3
