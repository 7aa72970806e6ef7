"""python -m stream_isdr_connectors.kafka.hanging: commit a worker's transaction that hangs in one partition.

Kafka's own tool can only abort one, and cannot tell whether it had been committed. Aborting may then lose outputs whose
offsets stand. Committing at worst repeats some, and no snapshot in it is ahead of its group.
"""

import argparse
import sys
from collections.abc import Sequence
from contextlib import closing

from stream_isdr.config import Config
from stream_isdr.errors import IsdrError
from stream_isdr_connectors.kafka.client import REQUEST_SECONDS
from stream_isdr_connectors.kafka.pure import PureClient
from stream_isdr_connectors.kafka.settings import Address, KafkaSettings
from stream_isdr_connectors.kafka.tokens import Tokens


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Commit a transaction that kafka-transactions.sh lists as hanging.")
    parser.add_argument("url", help="kafka://host:port/topic")
    parser.add_argument("--partition", type=int, required=True)
    parser.add_argument("--start-offset", type=int, required=True)
    parser.add_argument("--config", help="a TOML file, for its [kafka] table")
    given = parser.parse_args(arguments)
    try:
        (servers, topic), settings = Address.parse(given.url), KafkaSettings.of(Config.load(given.config))
        if topic.startswith("__"):
            sys.exit(f"committing in {topic} could skip input; abort that one, with kafka-transactions.sh")
        client = PureClient(servers, settings, Tokens(settings))
        with closing(client.admin(REQUEST_SECONDS)) as admin, client.translating(f"committing in {topic}"):
            found = admin.commit_transaction(topic, given.partition, given.start_offset)
    except IsdrError as error:
        sys.exit(str(error))
    where = f"offset {given.start_offset} of partition {given.partition} of {topic}"
    if not found:
        sys.exit(f"no open transaction starts at {where}")
    print(f"committed the transaction that starts at {where}")


if __name__ == "__main__":
    main()
