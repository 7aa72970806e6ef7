"""The job of `isdr encode` or `isdr detect` as a Quix Streams app, with this library's single-record calls.

It keeps statistics and models in memory only, so it is spared the cost of saving them, which `isdr` bears.
"""

import sys

from quixstreams import Application, message_context

from stream_isdr import AnomalyDetector, RecordEncoder

task, address, source, group, encoder_file = sys.argv[1:]
encoder, detector = RecordEncoder.load(encoder_file), AnomalyDetector(key="sensor")


def encode(record):
    return {"bits": encoder.feed(record).indices.tolist()}


def detect(record):
    return detector.detect_one(record)._asdict()


def output(record, key, timestamp, headers, work=encode if task == "encode" else detect):
    place = message_context()
    return {"partition": place.partition, "offset": place.offset, "key": key, "time": timestamp / 1000, **work(record)}


app = Application(
    address, consumer_group=group, auto_offset_reset="earliest", processing_guarantee="exactly-once", loglevel="ERROR"
)
stream = app.dataframe(app.topic(source, key_deserializer="str")).apply(output, metadata=True)
stream.to_topic(app.topic(group, key_serializer="str"))
app.run()
