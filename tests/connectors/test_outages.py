from stream_isdr_connectors.outages import OutageLog


def test_each_cause_is_told_once_in_each_outage(caplog):
    outages = OutageLog("Kafka")
    causes = [None, "refused after 1 ms", "no leader", "refused after 20 ms", None, None, "no leader"]
    assert list(map(outages.note, causes)) == causes
    waits = ["refused after 1 ms; waiting for it", "no leader; waiting for it"]
    assert caplog.messages == [*waits, "Kafka answers again", waits[1]]
