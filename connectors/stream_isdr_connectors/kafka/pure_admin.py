"""Questions about a cluster, through kafka-python."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from kafka import OffsetSpec, TopicPartition, errors
from kafka.admin import AbortTransactionSpec, ConfigResource

from stream_isdr_connectors.kafka.client import REQUEST_SECONDS, ClusterAdmin, KafkaClient, Replicas, discard
from stream_isdr_connectors.kafka.settings import given

_QUOTED_CODE = re.compile(r"\[Error (\d+)\]")


def error_code(error: object) -> int | None:
    """The protocol's. In transactions the library raises a plain error, which only quotes the broker's."""
    found = _QUOTED_CODE.search(str(error))
    return int(found[1]) if found else None


class PureAdmin(ClusterAdmin):
    def __init__(self, client: KafkaClient, admin: Any) -> None:
        self._admin = admin
        try:
            found = client.within(REQUEST_SECONDS, "describing the cluster", admin.describe_cluster)
        except Exception:
            discard(self)
            raise
        self.cluster_id = str(found["cluster_id"])
        self.brokers = [(broker["host"], broker["port"]) for broker in found["brokers"]]

    def _describe(self, topic: str) -> Any:
        (found,) = self._admin.describe_topics([topic])
        if (error := errors.for_code(found["error_code"])) not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            raise error()
        return found

    def replicas(self, topic: str) -> dict[int, Replicas]:
        return {
            each["partition_index"]: Replicas(each["leader_id"], each["replica_nodes"], each["isr_nodes"])
            for each in self._describe(topic)["partitions"]
        }

    def options(self, topic: str) -> dict[str, str] | None:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic]
        if found:
            return given({name: entry["value"] for name, entry in found.items()})
        described = self._describe(topic)  # the library has dropped the error
        if not described["partitions"] or "DESCRIBE_CONFIGS" in (described.get("authorized_operations") or ()):
            raise errors.UnknownTopicOrPartitionError()
        return None

    def create(self, topic: str, partitions: int, replicas: int, options: Mapping[str, str]) -> None:
        wanted = {topic: {"num_partitions": partitions, "replication_factor": replicas, "configs": options}}
        try:
            (answer,) = self._admin.create_topics(wanted, raise_errors=False)["topics"]
        except RuntimeError as error:  # the controller has moved twice
            raise errors.NotControllerError() from error
        if (kind := errors.for_code(answer["error_code"])) not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise kind(answer["error_message"])

    def offsets(self, topic: str, partitions: Sequence[int], *, last: bool) -> dict[int, int]:
        spec = OffsetSpec.LATEST if last else OffsetSpec.EARLIEST
        answers = self._admin.list_partition_offsets({TopicPartition(topic, each): spec for each in partitions})
        return {place.partition: answer.offset for place, answer in answers.items()}

    def members(self, group: str) -> int:
        found = self._admin.describe_groups([group])[group]
        if found["error"] and error_code(found["error"]) != errors.GroupIdNotFoundError.errno:
            raise errors.KafkaError(found["error"])
        return len(found["members"])

    def commit_transaction(self, topic: str, partition: int, start: int) -> bool:
        """Write the commit marker of the open transaction that starts at that offset, if there is one."""
        place, admin = TopicPartition(topic, partition), self._admin
        for producer in admin.describe_producers([place])[place].active_producers:
            if producer.current_transaction_start_offset == start >= 0:
                # The library offers only aborting, whose request differs in one flag.
                spec = AbortTransactionSpec(place, producer.producer_id, producer.producer_epoch)
                request = admin._abort_transaction_request(spec)
                request.markers[0].transaction_result = True
                answer = admin._manager.run(admin._manager.send, request, self.replicas(topic)[partition].leader)
                admin._abort_transaction_process_response(answer, spec)
                return True
        return False

    def close(self) -> None:
        self._admin.close()
