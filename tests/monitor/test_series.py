"""The series behind the page's charts."""

from stream_isdr.monitor import series


def test_a_key_that_takes_over_a_slot_is_drawn_with_its_own_values(start):
    run = start(task="detect", key="id", keys={"idle_records": 5}, detect={"rules": {"t": {"above": 90}}})
    for key, values in (("old", [1, 2]), ("other", [7] * 9), ("new", [3, 4]), ("new", [5, 95])):
        run.send({"id": [key] * len(values), "t": values})
    run.send()
    (episode,) = run.snapshot.incidents
    assert episode.points["value"].tolist() == [3, 4, 5, 95]


def test_a_forecast_key_that_has_gone_gives_up_its_place(start, monkeypatch):
    monkeypatch.setattr(series, "_SHOWN_FORECASTS", 1)
    monkeypatch.setattr(series, "_RECORDS_TO_GIVE_WAY", 5)
    run, shown = start(task="forecast", target="t", key="id", calibration={"records": 1}), []
    for key in "aabbbb":
        run.send({"id": [key] * 2, "t": [len(shown), None]})
        shown.append([(each.key, each.past["value"].tolist()) for each in run.snapshot.outlooks])
    assert shown[2] == [("a", [0, 1])] and shown[-1] == [("b", [4, 5])]
