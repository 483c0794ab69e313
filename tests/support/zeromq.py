"""A ZeroMQ subscriber that is known to be connected."""

import json
from contextlib import contextmanager

import zmq

from tests.support.daemon import PATIENCE, listen, wait_for


@contextmanager
def subscriber(daemon, *topics, **options):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENCE * 1000
        for name, value in options.items():
            setattr(socket, name, value)
        for topic in topics:
            socket.subscribe(topic)
        socket.connect(daemon.zeromq)
        yield socket


def await_subscription(daemon, socket):
    """PUB sends nothing until a subscription has reached it, so open empty streams until one is heard."""
    socket.subscribe("start/probe/")
    wait_for(lambda: listen(daemon, [], "rate=8000&encoding=alaw&stream=probe") and socket.poll(100), "ZeroMQ")


def receive(socket):
    """The next event, other than a probe's."""
    while True:
        topic, text = socket.recv_multipart()
        event = json.loads(text)
        assert topic.decode() == f"{event['type']}/{event['stream']}/"
        if event["stream"] != "probe":
            return event
