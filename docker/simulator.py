"""Simulated pumps, each sending a reading a second. Now and then one overheats for half a minute."""

import argparse
import json
import math
import random
import time

from confluent_kafka import Producer

FAULT_CHANCE, FAULT_SECONDS = 1e-4, 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", help="host:port")
    parser.add_argument("topic")
    parser.add_argument("--sensors", type=int, default=1000)
    given = parser.parse_args()
    producer = Producer({"bootstrap.servers": given.servers, "enable.idempotence": True})
    faulty_until = [0.0] * given.sensors
    while True:
        now = time.time()
        for pump in range(given.sensors):
            if random.random() < FAULT_CHANCE:
                faulty_until[pump] = now + FAULT_SECONDS
            wave = math.sin(now / 3 + pump)
            reading = {
                "temperature": round(random.gauss(50 + pump % 20 + 2 * wave + 15 * (now < faulty_until[pump]), 0.3), 2),
                "pressure": round(random.gauss(4 + 0.2 * wave, 0.03), 3),
            }
            producer.produce(given.topic, json.dumps(reading), f"pump-{pump}")
        producer.flush()
        time.sleep(max(0.0, now + 1 - time.time()))


if __name__ == "__main__":
    main()
