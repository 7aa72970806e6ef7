"""Wrong addresses, outages and answers that cannot be true."""

import socket
import subprocess
import sys
import threading

import pytest
from confluent_kafka import Producer

from stream_isdr.errors import ConfigError, ConnectorError, StateError
from stream_isdr_connectors.kafka import feed
from stream_isdr_connectors.kafka.client import Outage
from stream_isdr_connectors.kafka.cluster import choose_client
from stream_isdr_connectors.kafka.confluent import ConfluentAdmin
from stream_isdr_connectors.kafka.settings import KafkaSettings
from tests.broker.topics import Kafka, wait_for
from tests.connectors.kafka.conftest import one_client
from tests.connectors.kafka.workers import CLIENTS, QUICK, Worker, readings, run, running, without


def test_importing_the_connectors_leaves_logging_as_the_libraries_do():
    script = """
import logging, confluent_kafka, kafka, paho.mqtt.client
def settings():
    loggers = [logging.root, *(logging.getLogger(name) for name in ("kafka", "kafka.net.manager", "librdkafka"))]
    return [(each.level, each.propagate, list(each.handlers)) for each in loggers]
before = settings()
from stream_isdr_connectors import mqtt
from stream_isdr_connectors.kafka import confluent, pure
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_wrong_address_is_named_and_failed_attempts_leave_no_thread(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    threads = set(threading.enumerate())
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectorError, match=rf"(?i)cannot reach Kafka at {address}: .*refused"):
            run({"source": f"kafka://{address}/readings", "kafka.client": client, "kafka.connect_seconds": 1})
    wait_for(lambda: set(threading.enumerate()) <= threads, 10)


def test_a_library_call_that_never_returns_counts_as_an_outage():
    released = threading.Event()
    with pytest.raises(Outage, match="no answer"):
        choose_client("broker:9092", KafkaSettings()).within(0.01, "waiting", released.wait)
    released.set()


def test_a_wrong_topic_is_named_and_not_created(kafka, job):
    topic, settings = job()
    with pytest.raises(ConnectorError, match=f"has no topic {topic}-absent"):
        run({**settings, "source": kafka.url(f"{topic}-absent")})
    assert {name for name in kafka.topics() if topic in name} == {topic}


def test_client_settings_pass_through_and_wrong_ones_are_named(kafka, job, monkeypatch):
    topic, settings = job()
    kafka.send(topic, readings(10))
    with pytest.raises(ConfigError, match=r"fetch.nothing"):
        run({**settings, "kafka.consumer.fetch.nothing": 1})
    with pytest.raises(ConnectorError, match=r"(?i)invalid.?transaction.?timeout|larger than the maximum"):
        run({**settings, "kafka.producer.transaction.timeout.ms": 1_000_000})
    monkeypatch.setenv("CODEC", "gzip")
    assert run({**settings, "kafka.producer.compression.type": "${CODEC}"})["out"] == 10


def test_an_error_is_judged_by_its_code_and_not_by_the_names_in_it(kafka, client):
    connect = choose_client(kafka.address, KafkaSettings(client=client))
    admin = connect.admin(30)
    with pytest.raises(Outage, match="invalid-records-too-large"), connect.translating("invalid-records-too-large"):
        admin.offsets("invalid-records-too-large", [0], last=True)
    with pytest.raises(ConnectorError, match="creating passing") as refusal:
        connect.within(30, "creating passing", lambda: admin.create("passing", 1, 1, {"no.such.setting": "1"}))
    assert not isinstance(refusal.value, Outage)
    admin.close()


@one_client
@pytest.mark.parametrize(("answer", "keeper"), [(-1001, "state"), (-1001, "group"), (3, "group")])
def test_offsets_that_cannot_be_true_are_waited_out(kafka, job, monkeypatch, answer, keeper):
    topic, settings = job()
    settings = {**without(settings, "group"), "sink": "out.jsonl", keeper: topic}
    kafka.send(topic, readings(10))
    run(settings)
    kafka.send(topic, readings(10))
    offsets, calls = ConfluentAdmin.offsets, []

    def in_transition(admin, name, partitions, last):
        calls.extend([name] * (last and name == topic))
        wrong = last and name == topic and len(calls) in ((1, 2) if answer < 0 else (2,))
        return {0: answer} if wrong else offsets(admin, name, partitions, last=last)

    monkeypatch.setattr(ConfluentAdmin, "offsets", in_transition)
    assert run(settings)["out"] == 10
    assert len(calls) > 2


@one_client
def test_a_topic_that_stays_shorter_than_the_saved_state_is_refused(kafka, job):
    topic, settings = job()
    settings = {**without(settings, "group"), "sink": "out.jsonl", "state": "state"}
    kafka.send(topic, readings(10))
    run(settings)
    kafka.delete(topic)
    kafka.send(kafka.topic(1, topic), readings(3))
    with pytest.raises(StateError, match="ends at offset 3, but 10 were read"):
        run(settings)


def test_input_behind_an_open_transaction_is_named(kafka, job, monkeypatch):
    topic, settings = job()
    monkeypatch.setattr(feed, "_IDLE_CHECK_SECONDS", 0.5)
    monkeypatch.setattr(feed, "_BLOCKED_SECONDS", 0.5)
    kafka.send(topic, readings(500))
    producer = Producer({**kafka.options, "transactional.id": topic})
    producer.init_transactions()
    with running(settings) as live:
        wait_for(lambda: kafka.committed(topic, topic) == 500)
        producer.begin_transaction()
        producer.produce(topic, b'{"temperature": 1}')
        producer.flush()
        assert f"partition 0 of {topic} cannot be read past offset 500" in wait_for(
            lambda: live.source.status().problem
        )
        producer.commit_transaction()
        wait_for(lambda: live.counts["out"] == 501 and not live.source.status().problem)


def test_an_outage_shows_as_a_problem_and_is_waited_out_but_not_past_sigterm(own_broker, tmp_path):
    kafka = Kafka(own_broker.address)
    topic = kafka.topic()
    kafka.send(topic, readings(500))
    first, second = (
        {**QUICK, "source": kafka.url(topic), "sink": kafka.url(client), "group": client, "kafka.client": client}
        for client in CLIENTS
    )
    publisher = {"task": "detect", "source": "-", "sink": kafka.url("published"), "stop_seconds": 3, **QUICK}
    with running(first) as one, running(second) as other, Worker(publisher, tmp_path / "log") as stalled:
        stalled.feed(readings(500))
        wait_for(lambda: len(kafka.rows("published")) == 500)
        wait_for(lambda: all(kafka.committed(client, topic) == 500 for client in CLIENTS))
        own_broker.stop()
        wait_for(lambda: one.source.status().problem and other.source.status().problem)
        assert one.source.status().lag is other.source.status().lag is None
        stalled.feed(readings(1))
        wait_for(lambda: stalled.said("writing to published"))
        stalled.process.terminate()
        assert stalled.process.wait(15) == 1
        own_broker.start()
        kafka.send(topic, readings(100))
        wait_for(lambda: all(kafka.committed(client, topic) == 600 for client in CLIENTS))
        wait_for(lambda: not one.source.status().problem and not other.source.status().problem)
    assert [len(kafka.rows(client)) for client in CLIENTS] == [600, 600]
