import math

from stream_isdr.contracts import Incident
from stream_isdr.incidents.report import log
from stream_isdr.incidents.report.log import IncidentLog


def held(names):
    empty = Incident(*[None] * len(Incident._fields))
    return [(empty._replace(incident=name, state="opened", key=name, field="heat"), math.nan) for name in names]


def test_a_partition_may_bring_more_open_incidents_than_have_close_ups(monkeypatch):
    monkeypatch.setattr(log, "MOST_CLOSE_UPS", 2)
    incidents = IncidentLog(most_ended=10)
    incidents.hold(held("ab"))
    incidents.hold(held("cdefga"))
    assert sorted(episode.worst.key for episode in incidents.episodes()) == list("acdefg")
