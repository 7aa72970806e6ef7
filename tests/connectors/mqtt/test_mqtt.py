import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr.pipeline.ledger import LocalLedger
from tests.broker.certificates import make_certificate
from tests.broker.topics import wait_for
from tests.connectors.kafka.workers import pipeline, running

FIELD = {"fields.value.type": "scalar", "fields.value.resolution": 1, "keep": ["value"], "calibration.records": 1}


def subscribed(live):
    return wait_for(lambda: live.outcome.done() or live.source.subscription.is_open)


def numbers(start, stop):
    return [("plant/a", str(number)) for number in range(start, stop)]


def values(rows):
    return [row["value"] for row in rows]


@pytest.mark.parametrize("version", [3, 5])
def test_the_topic_is_the_key_of_a_bare_number(mosquitto, version):
    rows, rejects = mosquitto.listen("out"), mosquitto.listen("out/rejects")
    settings = {"source": mosquitto.url("plant/#"), "sink": mosquitto.url("out"), "mqtt.version": version}
    with running({**FIELD, **settings}) as live:
        subscribed(live)
        mosquitto.publish(("plant/a/t", "21.5"), ("plant/b/t", "-3"), ("plant/c", "{"), ("plant/a/t", ""), ("x", "1"))
        wait_for(lambda: len(rows) == 2 and rejects and live.counts["skipped"])
    assert [(row["key"], row["value"]) for row in rows] == [("plant/a/t", 21.5), ("plant/b/t", -3)]
    assert [(row["topic"], row["raw"]) for row in rejects] == [("plant/c", "{")]


@pytest.mark.parametrize("version", [3, 5])
def test_a_group_gets_what_came_while_it_was_away_and_what_it_had_not_saved(mosquitto, tmp_path, monkeypatch, version):
    settings = {**FIELD, "source": mosquitto.url("plant/+"), "sink": "out.jsonl", "mqtt.version": version}
    settings |= {"group": "line-1", "state": "state", "checkpoint_seconds": 1000}
    with running(settings) as live:
        subscribed(live)
        mosquitto.publish(*numbers(0, 100))  # more than the broker leaves unacknowledged
        wait_for(lambda: live.counts["out"] == 100)
    mosquitto.publish(*numbers(100, 110))
    with monkeypatch.context() as patch:
        patch.setattr(LocalLedger, "commit", lambda *_, **__: None)
        with running(settings) as live:
            wait_for(lambda: live.counts["out"] == 10)
    with running(settings) as live:
        wait_for(lambda: live.counts["out"] == 10)
    assert values(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == list(range(110))


def test_a_group_whose_filter_has_changed_skips_the_earlier_topics(mosquitto, tmp_path):
    settings = {**FIELD, "sink": "out.jsonl", "group": "line-1"}
    with running({**settings, "source": mosquitto.url("office/#")}) as live:
        subscribed(live)
    with running({**settings, "source": mosquitto.url("plant/#")}) as live:
        subscribed(live)
        mosquitto.publish(*numbers(0, 1), ("office/a", "99"), *numbers(1, 2))
        wait_for(lambda: live.counts["in"] == 3)
    assert values(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == [0, 1]


def test_incidents_are_published_across_a_restart_of_the_broker(mosquitto):
    events = mosquitto.listen("alerts")
    settings = {"task": "detect", "source": mosquitto.url("plant/+"), "alerts": mosquitto.url("alerts")}
    with running({**settings, "detect.rules.value.above": 90, "calibration.records": 1}) as live:
        subscribed(live)
        mosquitto.publish(("plant/a", "20"), ("plant/a", "95"))
        wait_for(lambda: events)
        mosquitto.stop()
        mosquitto.start()
        mosquitto.publish(("plant/b", "96"))
        wait_for(lambda: events[-1]["key"] == "plant/b")
    found = {(event["key"], event["state"], event["value"]) for event in events}
    assert found == {("plant/a", "opened", 95), ("plant/b", "opened", 96)}


def test_an_outage_shows_as_a_problem_and_is_waited_out(mosquitto):
    rows = mosquitto.listen("out")
    with running({**FIELD, "source": mosquitto.url("plant/a"), "sink": mosquitto.url("out")}) as live:
        subscribed(live)
        mosquitto.publish(*numbers(0, 5))
        wait_for(lambda: len(rows) == 5)
        mosquitto.stop()
        wait_for(lambda: live.source.status().problem)
        assert live.source.status().lag is None
        mosquitto.start()
        mosquitto.publish(*numbers(5, 10))
        wait_for(lambda: set(values(rows)) == set(range(10)) and not live.source.status().problem)


def test_a_file_is_published_whole_and_in_order(mosquitto, tmp_path):
    rows = mosquitto.listen("out")
    (tmp_path / "in.csv").write_text("value\n" + "".join(f"{number}\n" for number in range(3000)))
    pipeline({**FIELD, "source": "in.csv", "sink": mosquitto.url("out")}).run()
    wait_for(lambda: len(rows) == 3000)
    assert [int(value) for value in values(rows)] == list(range(3000))


@pytest.mark.parametrize("version", [3, 5])
def test_a_retained_message_is_never_taken_for_a_new_reading(mosquitto, tmp_path, version):
    settings = {**FIELD, "source": mosquitto.url("plant/#"), "sink": "out.jsonl", "mqtt.version": version}
    mosquitto.publish(("plant/bridge", "99"), retain=True)
    for number in range(2):
        with running({**settings, "state": "state"}) as live:
            subscribed(live)
            mosquitto.publish(*numbers(number, number + 1), retain=True)
            wait_for(lambda: live.counts["out"])
    assert values(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == [0, 1]


@pytest.mark.parametrize(
    ("version", "limit"), [(5, "max_packet_size"), (3, "max_packet_size"), (5, "message_size_limit")]
)
def test_a_reject_too_large_for_the_broker_is_cut_short(mosquitto, version, limit):
    mosquitto.stop()
    mosquitto.start(f"{limit} 131072")
    rows, rejects = mosquitto.listen("out"), mosquitto.listen("out/rejects")
    settings = {"source": mosquitto.url("plant/#"), "sink": mosquitto.url("out"), "mqtt.version": version}
    with running({**FIELD, **settings, "group": "line-1"}) as live:
        subscribed(live)
        mosquitto.publish(*numbers(0, 2), ("plant/a", "{" * 100_000), *numbers(2, 4))
        wait_for(lambda: len(rows) == 4 and rejects)
    assert [(row["topic"], row["truncated"]) for row in rejects] == [("plant/a", True)]


def slow_broker(listener, receive_maximum):
    """Serves one MQTT 5 client, and answers only when it pauses. Returns how many messages came between answers."""
    connection, _ = listener.accept()
    unanswered, counts = [], []
    with connection:
        connection.recv(1000)
        connection.sendall(bytes([0x20, 6, 0, 0, 3, 0x21, 0, receive_maximum]))
        connection.settimeout(0.02)
        while True:
            try:
                head = connection.recv(2)
            except TimeoutError:
                connection.sendall(b"".join(b"\x40\x02" + mid for mid in unanswered))
                counts.append(len(unanswered))
                unanswered.clear()
                continue
            if not head or head[0] >> 4 != 3:
                return counts
            packet = connection.recv(head[1])
            unanswered.append(packet[2 + packet[1] :][:2])


def test_the_receive_maximum_of_the_broker_is_kept(tmp_path):
    (tmp_path / "in.csv").write_text("value\n" + "1\n" * 200)
    settings = {**FIELD, "source": str(tmp_path / "in.csv"), "rejects": str(tmp_path / "rejects.jsonl")}
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(60)
        counts = pool.submit(slow_broker, listener, receive_maximum=10)
        pipeline(
            {**settings, "fields.value.set_bits": 4, "sink": f"mqtt://127.0.0.1:{listener.getsockname()[1]}/out"}
        ).run()
    assert 1 < max(counts.result()) <= 10 and sum(counts.result()) == 200


def test_a_sink_under_another_name_for_the_same_broker_is_refused(mosquitto):
    with pytest.raises(ConfigError, match="its own output"):
        pipeline({"source": mosquitto.url("plant/#"), "sink": f"mqtt://localhost:{mosquitto.port}/plant/out"}).run()


def test_a_password_goes_over_tls_and_refusals_are_named(mosquitto, tmp_path, monkeypatch):
    certificate, key = make_certificate(tmp_path)
    subprocess.run(["mosquitto_passwd", "-c", "-b", "passwords", "sensor", "right"], check=True)
    (tmp_path / "rights").write_text("user sensor\ntopic readwrite out/#\n")
    mosquitto.stop()
    listener = [f"listener {mosquitto.secure_port} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}"]
    mosquitto.start(*listener, "password_file passwords", "acl_file rights")
    rows = mosquitto.listen("out")
    (tmp_path / "in.csv").write_text("value\n1\n")
    settings = {**FIELD, "source": "in.csv", "sink": mosquitto.url("out", mosquitto.secure_port)}
    settings |= {"mqtt.username": "sensor", "mqtt.connect_seconds": 60}
    monkeypatch.setenv("ISDR_MQTT_PASSWORD", "right")
    with pytest.raises(ConnectorError, match="certificate verify failed"):
        pipeline(settings).run()
    settings["mqtt.ca_file"] = str(certificate)
    pipeline(settings).run()
    assert len(wait_for(lambda: rows)) == 1
    with pytest.raises(ConnectorError, match=r"refused a message for .*Not authorized"):
        pipeline({**settings, "sink": mosquitto.url("elsewhere", mosquitto.secure_port)}).run()
    monkeypatch.setenv("ISDR_MQTT_PASSWORD", "wrong-and-secret")
    with pytest.raises(ConnectorError, match="Not authorized") as refusal:
        pipeline(settings).run()
    assert "wrong-and-secret" not in str(refusal.value)


def test_a_wrong_address_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectorError, match=f"cannot reach MQTT at {address}: .*refused"):
            pipeline({"source": f"mqtt://{address}/t"}).run()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "mqtt://broker"}, "expected mqtt://host:port/topic"),
        ({"source": "mqtt://broker/a/#/b"}, "whole levels"),
        ({"source": "mqtt://me:hunter2@broker/a"}, "takes no credentials"),
        ({"sink": "mqtt://broker/out/+"}, r"takes no \+ or #"),
        ({"sink": "mqtt://broker:1883/plant/out"}, "its own output"),
        ({"source": "mqtt://broker/$share/g/plant/#", "sink": "mqtt://broker/plant/scores"}, "its own output"),
        ({"source": "mqtt://broker/$queue/plant/#", "sink": "mqtt://broker/plant/scores"}, "its own output"),
        ({"until_end": True}, "has no end"),
    ],
)
def test_wrong_settings_are_refused_before_connecting(settings, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        pipeline({"source": "mqtt://broker/plant/#", **settings})
    assert "hunter2" not in str(refusal.value)
