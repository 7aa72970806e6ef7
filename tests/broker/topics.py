"""Filling and reading topics with a client of their own, apart from the connector under test."""

import json
import time
import uuid
from contextlib import contextmanager, suppress

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, NewPartitions, NewTopic


def wait_for(condition, seconds=120):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.1)
    return result


class Kafka:
    def __init__(self, address):
        self.address = address
        self.options = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        # Or a client that outlives its test would bring its deleted topics back, with one replica.
        self.options["allow.auto.create.topics"] = False
        self.admin = AdminClient(self.options)
        self._failures = []
        # A new partition may refuse its first batch, which a second one in flight would then overtake.
        sending = {"enable.idempotence": True, "max.in.flight": 1, "partitioner": "murmur2_random"}
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: self._failures.append(error)}
        self._producer = Producer(self.options | sending | reports)

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def topic(self, partitions=1, name=None, replicas=1, on=None, **options):
        """`on` lists the brokers of every partition."""
        name = name or f"test-{uuid.uuid4().hex[:10]}"
        placed = {"replica_assignment": [on] * partitions} if on else {"replication_factor": replicas}
        self.admin.create_topics([NewTopic(name, partitions, config=options, **placed)])[name].result()
        wait_for(lambda: self.partitions(name))
        return name

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def replicas(self, topic):
        return {len(each.replicas) for each in self.admin.list_topics(topic, 30).topics[topic].partitions.values()}

    def settings(self, topic):
        """Those that the topic has of its own."""
        (found,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        return {name: entry.value for name, entry in found.result().items() if entry.source == own}

    def is_well(self, brokers):
        """Whether that many brokers run, and every partition is led by one of them and in sync on all that do."""
        with suppress(KafkaException):
            found = self.admin.list_topics(timeout=2)
            running = found.brokers.keys()
            partitions = [each for topic in found.topics.values() for each in topic.partitions.values()]
            return len(running) == brokers and all(
                each.leader in running and set(each.isrs) == running & each.replicas for each in partitions
            )
        return False

    def topics(self):
        return set(self.admin.list_topics(timeout=30).topics)

    def delete(self, *topics):
        for deletion in self.admin.delete_topics(list(topics)).values():
            deletion.result()
        wait_for(lambda: self.topics().isdisjoint(topics))  # the broker hears of it after the controller

    def delete_all(self, prefix):
        self.delete(*(topic for topic in self.topics() if topic.startswith(prefix)))

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for(lambda: len(self._producer.list_topics(topic, 30).topics[topic].partitions) == partitions)

    def expire(self, topic, before):
        """As retention would, in partition 0."""
        for deletion in self.admin.delete_records([TopicPartition(topic, 0, before)]).values():
            deletion.result()

    def send(self, topic, values, key=None, partition=-1):
        """A dict goes as JSON, under the key in its field `key`."""
        pairs = ((value.get(key), json.dumps(value)) if isinstance(value, dict) else (None, value) for value in values)
        self.send_messages(topic, pairs, partition)

    def send_messages(self, topic, keys_and_values, partition=-1):
        for count, (key, value) in enumerate(keys_and_values, 1):
            self._producer.produce(topic, value, key, partition)
            if count % 50_000 == 0:
                self._producer.flush()
        assert not self._producer.flush(120) and not self._failures, self._failures[:1]

    def consumer(self, group="tests", **options):
        defaults = {"enable.auto.commit": False, "enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
        return Consumer({**self.options, "group.id": group, "fetch.wait.max.ms": 10, **defaults, **options})

    def messages(self, topic):
        """What a `read_committed` consumer gets now."""
        reading = set(range(self.partitions(topic)))
        with self.consumer() as consumer:
            consumer.assign([TopicPartition(topic, partition, -2) for partition in reading])
            while reading:
                for message in consumer.consume(10_000, 0.05):
                    if message.error():
                        reading.discard(message.partition())
                    else:
                        yield message

    def rows(self, topic):
        """Ordered by their input's place."""
        rows = (json.loads(message.value()) for message in self.messages(topic))
        return sorted(rows, key=lambda row: (row.get("partition", 0), row.get("offset", 0)))

    @contextmanager
    def progress(self, group, topic):
        """Gives a function for the group's offset in each partition."""
        places = [TopicPartition(topic, partition) for partition in range(self.partitions(topic))]
        with self.consumer(group, **{"isolation.level": "read_uncommitted"}) as consumer:

            def committed():
                with suppress(KafkaException):  # while the broker is loading its groups
                    return consumer.committed(places, 10)

            yield lambda: [max(place.offset, 0) for place in wait_for(committed)]

    def committed(self, group, topic):
        with self.progress(group, topic) as committed:
            return sum(committed())

    def ends(self, topic):
        """The sum of the topic's end offsets."""
        with self.consumer() as consumer:
            places = [TopicPartition(topic, partition) for partition in range(self.partitions(topic))]
            return sum(consumer.get_watermark_offsets(place, 30)[1] for place in places)
