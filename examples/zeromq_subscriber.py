"""Prints each call's route. Usage: zeromq_subscriber.py [tcp://127.0.0.1:8766]"""

import json
import os
import sys

import zmq

address = sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:8766"

with zmq.Context() as context, context.socket(zmq.SUB) as events:
    if token := os.environ.get("EARMARK_TOKEN"):
        events.plain_username, events.plain_password = b"router", token.encode()
    # Topics are TYPE/STREAM/. What is published before this arrives is lost: GET /v1/streams recovers it.
    events.subscribe("decision/")
    events.connect(address)
    while True:
        _topic, message = events.recv_multipart()
        decision = json.loads(message)
        print(decision["stream"], decision["language"], decision["route"], flush=True)
