"""What goes in and comes out, and each pairing of Kafka with another connector."""

import base64
import json
import threading
from collections import Counter
from itertools import islice

import pytest
from confluent_kafka import Producer
from river import datasets

from stream_isdr.config import Config
from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr_connectors.files import FileSink
from stream_isdr_connectors.formats import PayloadReader, RegistryUnavailable
from stream_isdr_connectors.kafka import KafkaSource
from tests.broker.topics import wait_for
from tests.connectors.kafka.conftest import one_client
from tests.connectors.kafka.workers import pipeline, readings, run, run_and_crash, running, without


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_real_data_gives_the_bits_and_predictions_of_a_file_run(kafka, job, tmp_path):
    topic, settings = job()
    records = [{**x, "phishing": y} for x, y in islice(datasets.Phishing(), 700)]
    kafka.send(topic, records)
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    learn = {"task": "learn", "target": "phishing", "learn.model": "linear_model.LogisticRegression"}
    for column, task in (("prediction", learn), ("bits", {"task": "encode"})):
        task = {**task, "encoder": "encoder.json"}
        run({**settings, **task, "sink": kafka.url(f"{topic}-{column}"), "group": f"{topic}-{column}"})
        pipeline({**task, "source": "in.jsonl", "sink": f"{column}.jsonl"}).run()
        found = [row[column] for row in kafka.rows(f"{topic}-{column}")]
        assert found == [row[column] for row in lines(tmp_path / f"{column}.jsonl")]
    late = zip(kafka.rows(f"{topic}-prediction")[300:], records[300:], strict=True)
    assert sum(row["prediction"] in (record["phishing"], str(record["phishing"]).lower()) for row, record in late) > 320


@one_client
def test_forecasts_go_on_after_a_crash_as_in_a_file_run(kafka, job, tmp_path, monkeypatch):
    topic, settings = job("forecast", partitions=2)
    records = [{**record, "time": 1_700_000_000 + number // 4 * 60} for number, record in enumerate(readings(800, 4))]
    task = {"task": "forecast", "target": "load", "forecast.horizon": 3, "keep": ["sensor", "time"]}
    for part, crashes in (records[:500], False), (records[500:600], True), (records[600:], False):
        kafka.send(topic, part, key="sensor")
        run_and_crash(settings | task, monkeypatch) if crashes else run(settings | task)
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pipeline({**task, "source": "in.jsonl", "sink": "out.jsonl"}).run()
    streamed, filed = (
        sorted((row["time"], row["sensor"], row["forecast"], row["lower"], row["upper"]) for row in rows)
        for rows in (kafka.rows(f"{topic}-out"), lines(tmp_path / "out.jsonl"))
    )
    assert streamed == filed and len(streamed[-1][2]) == 3


def test_one_model_learns_from_all_partitions_through_a_topic_of_codes(kafka, job, isdr):
    topic, settings = job(partitions=3)
    kafka.send(topic, readings(2000), key="sensor")
    kafka.topic(1, f"{topic}-out")
    run({**settings, "calibration.ignore": ["load"], "keep": ["load"]})
    client = f"--set=kafka.client={settings['kafka.client']}"
    isdr("inspect", settings["source"], "--group", topic, "--export-encoder", "encoder.json", client)
    learn = {"task": "learn", "target": "load", "keep": ["load"], "encoder": "encoder.json", "group": f"{topic}-model"}
    run({**settings, **learn, "source": settings["sink"], "sink": kafka.url(f"{topic}-predictions")})
    rows = kafka.rows(f"{topic}-predictions")
    assert len(rows) == 2000
    assert sum(abs(row["prediction"] - row["load"]) for row in rows[-500:]) / 500 < 2


def test_outputs_carry_their_key_and_the_fingerprint_to_the_partition_of_their_input(kafka, job, tmp_path):
    topic, settings = job(partitions=3)
    kafka.send(topic, readings(200), key="sensor")
    kafka.send(topic, readings(50), partition=2)
    run({**settings, "encoder": "encoder.json"})
    fingerprint = json.loads((tmp_path / "encoder.json").read_text())["fingerprint"].encode()
    inputs = {(message.partition(), message.offset()): message.key() for message in kafka.messages(topic)}
    outputs = {}
    for message in kafka.messages(f"{topic}-out"):
        outputs[message.partition(), json.loads(message.value())["offset"]] = message.key()
        assert message.headers() == [("isdr-fingerprint", fingerprint)]
    assert outputs == inputs


def test_unreadable_messages_are_rejected_and_tombstones_skipped(kafka, job):
    topic, settings = job()
    kafka.send(topic, [{"t": 1}, b"{", b"\xff", {"t": 2}, None, b"", {"t": 3}, None])
    assert +run(settings) == Counter({"in": 8, "out": 3, "rejected": 2, "skipped": 3})
    assert [row["offset"] for row in kafka.rows(f"{topic}-out")] == [0, 3, 6]
    rejects = kafka.rows(f"{topic}-out.rejects")
    assert [(row["offset"], base64.b64decode(row["raw_base64"])) for row in rejects] == [(1, b"{"), (2, b"\xff")]
    assert all(row["reason"] for row in rejects)
    assert kafka.committed(topic, topic) == 8
    assert not run(settings)["in"]


def test_compressed_transactional_input_is_read_to_its_last_marker(kafka, job):
    topic, settings = job()
    for codec in ("gzip", "snappy", "lz4", "zstd", "none"):
        producer = Producer({**kafka.options, "transactional.id": topic, "compression.type": codec})
        producer.init_transactions()
        producer.begin_transaction()
        for record in readings(50):
            producer.produce(topic, json.dumps(record))
        producer.flush()
        producer.abort_transaction() if codec == "none" else producer.commit_transaction()
    wait_for(lambda: kafka.ends(topic) == 255)
    assert run(settings)["in"] == 200
    assert kafka.committed(topic, topic) == 255


def test_an_empty_topic_ends_at_once_and_is_calibrated_later(kafka, job):
    topic, settings = job(partitions=2)
    assert not run(settings)["in"]
    kafka.send(topic, readings(30), key="sensor")
    assert run(settings)["out"] == len(kafka.rows(f"{topic}-out")) == 30


def test_a_quiet_topic_calibrates_on_what_it_has_and_holds_nothing_back(kafka, job, caplog):
    topic, settings = job()
    kafka.send(topic, readings(5))
    with running({**settings, "calibration.timeout_seconds": 0.5}) as live:
        wait_for(lambda: len(kafka.rows(f"{topic}-out")) == 5)
        kafka.send(topic, readings(1))
        wait_for(lambda: len(kafka.rows(f"{topic}-out")) == 6 and live.source.status().lag == 0)
    assert "only 5 of 500 records" in caplog.text


def test_the_sample_is_an_equal_share_from_the_start_of_each_partition(kafka, job):
    topic, settings = job(partitions=4)
    for partition, count in enumerate([300, 10, 0, 300]):
        kafka.send(topic, readings(count), partition=partition)
    source = KafkaSource(settings["source"], Config.load(None, settings))
    source.open()
    places = [(batch.partition, offset) for batch in source.sample(101, 30) for offset in batch.place["offset"]]
    source.close()
    assert places == [(partition, n) for partition, count in enumerate([46, 10, 0, 45]) for n in range(count)]
    assert {name for name in kafka.topics() if topic in name} == {topic}


@pytest.mark.parametrize("client", ["confluent-kafka"])
def test_a_registry_outage_is_waited_out_and_rejects_nothing(kafka, job, monkeypatch):
    topic, settings = job()
    read, away = PayloadReader.read, threading.Event()

    def unless_away(*arguments, **options):
        if away.is_set():
            raise RegistryUnavailable("the registry is away")
        return read(*arguments, **options)

    monkeypatch.setattr(PayloadReader, "read", unless_away)
    away.set()
    with running(settings) as live:
        for total in (500, 1000):  # before calibration, and after
            away.set()
            kafka.send(topic, readings(500))
            wait_for(lambda: live.source.status().problem == "the registry is away")
            away.clear()
            wait_for(lambda total=total: kafka.committed(topic, topic) == total)
    assert len(kafka.rows(f"{topic}-out")) == 1000


def test_a_time_far_ahead_affects_no_other_key_and_a_late_record_is_encoded_and_counted(kafka, job):
    topic, settings = job()
    times = [("a", "2027-01-01T12:00:00"), ("b", "2099-01-01T00:00:00")]
    times += [("a", "2027-01-01T12:00:01"), ("a", "2027-01-01T11:59:00")]
    kafka.send(topic, ({"sensor": key, "at": time, "t": n} for n, (key, time) in enumerate(times)), key="sensor")
    counts = run({**settings, "time": "at"})
    assert (counts["out"], counts["late"]) == (4, 1)


def test_with_no_group_nothing_is_committed_or_created(kafka, job, tmp_path):
    topic, settings = job(partitions=2)
    kafka.send(topic, readings(40), key="sensor")
    for _ in range(2):
        assert run({**without(settings, "group"), "sink": "out.jsonl"})["out"] == 40
    assert len(lines(tmp_path / "out.jsonl")) == 40
    assert {name for name in kafka.topics() if topic in name} == {topic}


def test_advice_commits_and_creates_nothing_even_with_a_group(kafka, job, isdr):
    topic, settings = job(partitions=2)
    kafka.send(topic, readings(200), key="sensor")
    options = [f"group={topic}", "until_end=true", f"kafka.client={settings['kafka.client']}"]
    advice = isdr("advise", settings["source"], *(f"--set={option}" for option in options))
    assert "[fields.temperature]" in advice.stdout
    assert kafka.committed(topic, topic) == 0
    assert {name for name in kafka.topics() if topic in name} == {topic}


@pytest.mark.parametrize("keeper", ["group", "state"])
def test_a_file_goes_on_where_the_last_run_ended(kafka, job, tmp_path, keeper):
    topic, settings = job("detect")
    settings = without(settings, "group")
    for start in (0, 300):
        kafka.send(topic, readings(300, sensors=2, start=start), key="sensor")
        run({**settings, "sink": "resumed.jsonl", keeper: topic})
    run({**settings, "sink": "whole.jsonl"})
    assert lines(tmp_path / "resumed.jsonl") == lines(tmp_path / "whole.jsonl")


def test_a_file_goes_to_a_topic_under_its_key_field(kafka, job, tmp_path):
    topic, settings = job()
    (tmp_path / "in.csv").write_text("sensor,t\na,1\nb,2\na,3\n")
    pipeline({**without(settings, "group"), "source": "in.csv", "key": "sensor"}).run()
    assert [message.key() for message in kafka.messages(f"{topic}-out")] == [b"a", b"b", b"a"]


def test_another_name_for_the_same_cluster_is_still_exactly_once(kafka, job, caplog):
    topic, settings = job()
    kafka.send(topic, readings(10))
    run({**without(settings, "group"), "sink": f"kafka://{kafka.address},{kafka.address}/{topic}-out"})
    assert len(kafka.rows(f"{topic}-out")) == kafka.committed(f"isdr-encode-{topic}-{topic}-out", topic) == 10
    assert "another cluster" not in caplog.text
    with pytest.raises(ConfigError, match="its own output"):
        run({**settings, "sink": f"kafka://{kafka.address},{kafka.address}/{topic}"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "kafka://broker"}, "expected kafka://host:port/topic"),
        ({"source": "kafka://broker:99999/in"}, "expected kafka://host:port/topic"),
        ({"source": "kafka://me:hunter2@broker/in"}, "takes no credentials"),
        ({"sink": "kafka://broker:9092/in"}, "its own output"),
        ({"state": "folder"}, "leave out --state"),
        ({"kafka.sasl": "PLAIN", "kafka.username": "me"}, "ISDR_KAFKA_PASSWORD"),
        ({"kafka.sasl": "OAUTHBEARER"}, "one of kafka.token_url and kafka.token_file"),
        ({"kafka.sasl": "OAUTHBEARER", "kafka.token_url": "http://login/token"}, "expected https://"),
        ({"kafka.ca_file": "absent.pem"}, "kafka.ca_file: cannot read"),
        ({"kafka.consumer.isolation.level": "read_uncommitted"}, "isdr sets this itself"),
        ({"kafka.common.client.id": "${ISDR_ABSENT}"}, "variable ISDR_ABSENT, which is not set"),
    ],
)
def test_wrong_settings_are_refused_before_connecting(settings, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        pipeline({"source": "kafka://broker/in", "sink": "kafka://broker/out", **settings})
    assert "hunter2" not in str(refusal.value)


def with_a_leap(count):
    return [record | {"temperature": 99} if n == 250 else record for n, record in enumerate(readings(count, sensors=1))]


def test_incidents_alone_go_in_the_transaction_under_a_group_of_their_own(kafka, job):
    topic, settings = job("detect")
    kafka.send(topic, with_a_leap(300), key="sensor")
    alone = {**without(settings, "group", "sink"), "alerts": kafka.url(f"{topic}-alerts")}
    for _ in range(2):
        run(alone)
    messages = list(kafka.messages(f"{topic}-alerts"))
    assert [json.loads(message.value())["state"] for message in messages].count("opened") == 1
    assert {message.key() for message in messages} == {b"sensor-0"}
    assert kafka.ends(f"{topic}-alerts") > len(messages)  # a transaction's marker
    assert kafka.committed(f"isdr-detect-{topic}-{topic}-alerts", topic) == 300


@pytest.mark.parametrize("client", ["confluent-kafka"])
def test_offsets_pass_no_incident_that_a_sink_outside_kafka_has_not_made_durable(kafka, job, tmp_path, monkeypatch):
    topic, settings = job("detect")
    kafka.send(topic, with_a_leap(300), key="sensor")
    settings["alerts"], checkpoint = "incidents.jsonl", FileSink.checkpoint

    def until_an_incident(sink):
        checkpoint(sink)
        if (tmp_path / "incidents.jsonl").exists() and lines(tmp_path / "incidents.jsonl"):
            raise ConnectorError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(ConnectorError, match="the disk is full"):
        patch.setattr(FileSink, "checkpoint", until_an_incident)
        run(settings)
    assert kafka.committed(topic, topic) <= 250
    before = len(lines(tmp_path / "incidents.jsonl"))
    run(settings)
    assert len(kafka.rows(f"{topic}-out")) == 300 and len(lines(tmp_path / "incidents.jsonl")) > before
