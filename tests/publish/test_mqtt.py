"""Against Mosquitto, and the messages by themselves."""

import asyncio
import json
import os
import queue
import re
import signal
import subprocess
from contextlib import contextmanager
from getpass import getuser

import jinja2
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from earmark import Settings
from earmark.events import Result, Start, Update
from earmark.monitoring.health import Health
from earmark.publish.hub import Hub
from earmark.publish.mqtt.messages import Messages
from earmark.publish.mqtt.publisher import Publisher
from earmark.publish.settings import MqttSettings
from tests.support.daemon import PATIENCE, Daemon, free_port, listen, wait_for
from tests.support.needs import need_program
from tests.support.tls import certify

PASSWORD = "the-brokers-password"


@contextmanager
def mosquitto(folder, port, more="allow_anonymous true"):
    (folder / "mosquitto.conf").write_text(f"user {getuser()}\nlistener {port} 127.0.0.1\n{more}\n")
    command = [need_program("mosquitto", "mosquitto"), "-c", folder / "mosquitto.conf"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as broker:
        try:
            log = []
            assert any(log.append(line) or line.endswith(" running\n") for line in broker.stderr), "".join(log)
            yield broker
        finally:
            broker.terminate()


@pytest.fixture(autouse=True)
def system_programs(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin", prepend=os.pathsep)


@contextmanager
def subscribed(port, tls=None):
    """Yields a function that waits for a topic's next message."""
    client, messages = Client(CallbackAPIVersion.VERSION2, clean_session=False, client_id="test"), queue.Queue()
    client.on_message = lambda client, data, message: messages.put(message)
    client.on_subscribe = lambda *_: messages.put(None)
    if tls:
        client.tls_set_context(tls)
        client.username_pw_set("earmark", PASSWORD)
    client.connect("127.0.0.1", port)
    client.subscribe("#", qos=1)
    client.loop_start()
    unread = [*iter(lambda: messages.get(timeout=PATIENCE), None)]

    def read(topic):
        while not (found := [message for message in unread if re.fullmatch(topic, message.topic)]):
            unread.append(messages.get(timeout=PATIENCE))
        unread[:] = [message for message in unread if message is not found[0]]
        return found[0]

    try:
        yield read
    finally:
        client.disconnect()
        client.loop_stop()


def condition(daemon):
    return daemon.http.get("/v1/status").json()["parts"].get("mqtt", {})


def test_a_source_is_published_over_tls_and_discovered_and_a_kill_leaves_a_will(classifier, tmp_path):
    port, tls = free_port(), certify(tmp_path)
    account = "-c", "-b", tmp_path / "users", "earmark", PASSWORD
    subprocess.run([need_program("mosquitto_passwd", "mosquitto"), *account], check=True)
    guard = f"certfile {tmp_path}/chain.pem\nkeyfile {tmp_path}/key.pem\npassword_file {tmp_path}/users"
    config = f'[mqtt]\nurl = "mqtts://127.0.0.1:{port}"\nusername = "earmark"\npassword = "{PASSWORD}"\n'
    with mosquitto(tmp_path, port, guard):
        with Daemon(config=config) as distrustful:
            assert "certificate verify failed" in wait_for(lambda: condition(distrustful), "a refusal")["message"]
        with Daemon("--source", "demo", config=f"{config}authority = '{tmp_path}/chain.pem'") as daemon:
            with subscribed(port, tls) as read:
                assert json.loads(read("earmark/decision/demo").payload)["language"] == "en"
            with subscribed(port, tls) as read:
                sensor = read("homeassistant/sensor/earmark_demo/language/config")
                entity = json.loads(sensor.payload)
                state, status = read(entity["state_topic"]), read(entity["availability_topic"])
                assert (sensor.retain, status.retain, status.payload) == (True, True, b"online")
                assert jinja2.Template(entity["value_template"]).render(value_json=json.loads(state.payload)) == "en"
                assert json.loads(read("earmark/turn/demo").payload)["type"] == "turn"
                daemon.process.kill()
                assert read("earmark/status").payload == b"offline"
            assert PASSWORD not in daemon.log


def test_decisions_wait_for_a_broker_that_is_away_and_a_stop_says_offline(classifier, tmp_path):
    port, lasting = free_port(), f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    with Daemon(config=f'mqtt = {{ url = "mqtt://127.0.0.1:{port}", topic = "home/hall" }}') as daemon:
        with mosquitto(tmp_path, port, lasting), subscribed(port) as read:
            assert read("home/hall/status").payload == b"online"
        wait_for(lambda: condition(daemon)["state"] == "failed", "the loss to show")
        listen(daemon, [], "rate=8000&encoding=mulaw&stream=%2B1%23")
        assert daemon.http.get("/readyz").is_success
        with mosquitto(tmp_path, port, lasting), subscribed(port) as read:
            assert json.loads(read("home/hall/decision/%2B1%23").payload)["stream"] == "+1#"
            daemon.stop()
        with mosquitto(tmp_path, port, lasting), subscribed(port) as read:
            while not (status := read("home/hall/status")).retain:
                pass
            assert status.payload == b"offline"


def test_the_will_of_a_daemon_that_lost_power_does_not_overwrite_its_successors_online(classifier, tmp_path):
    config = f'mqtt.url = "mqtt://127.0.0.1:{(port := free_port())}"'
    with mosquitto(tmp_path, port), Daemon(config=config) as old:
        wait_for(lambda: condition(old).get("state") == "ok", "the first connection")
        old.process.send_signal(signal.SIGSTOP)  # The broker is told nothing.
        try:
            with Daemon(config=config) as new:
                wait_for(lambda: condition(new).get("state") == "ok", "the second connection")
                old.process.kill()
                old.process.wait()
                with subscribed(port) as read:
                    listen(new, [], "rate=8000&encoding=mulaw&stream=later")
                    read("earmark/decision/later")
                    assert read("earmark/status").payload == b"online"
        finally:
            old.process.kill()


def test_it_publishes_from_a_loop_that_cannot_watch_sockets_as_on_windows(tmp_path):
    class Proactor(asyncio.SelectorEventLoop):
        add_reader, add_writer = asyncio.AbstractEventLoop.add_reader, asyncio.AbstractEventLoop.add_writer

    async def first_status():
        async with Publisher(MqttSettings(url=f"mqtt://127.0.0.1:{port}")).publishing(Hub(), Health()):
            return await asyncio.to_thread(read, "earmark/status")

    with (
        mosquitto(tmp_path, port := free_port()),
        subscribed(port) as read,
        asyncio.Runner(loop_factory=Proactor) as runner,
    ):
        assert (runner.run(first_status()).payload, read("earmark/status").payload) == (b"online", b"offline")


def published(source, *shares):
    """The messages for a stream in which a user's model gives a dog these probabilities."""
    messages = Messages(MqttSettings(discovery=False))
    events = [Start(stream="hall", source=source, metadata={}, candidates=[])]
    for share in shares:
        result = share and Result(top="dog" if share > 0.5 else "cat", probs={"dog": share, "cat": 1 - share})
        events.append(Update(stream="hall", speech=0, speech_seconds=0, level=0, mixed=False, results={"pets": result}))
    return [(one.topic, json.loads(one.payload), one.retain) for event in events for one in messages.of(event, "")]


def test_a_users_class_is_published_when_it_changes_and_a_call_leaves_nothing_retained():
    found = published("twilio", None, 0.9, 0.95, 0.45, 0.55, 0.1, None, 0.1)
    assert [(topic, body["label"], retain) for topic, body, retain in found] == [
        ("earmark/class/hall/pets", label, False) for label in ("dog", "cat", "cat")
    ]


def test_a_microphones_state_is_published_only_when_it_changes():
    states = [body["results"] for _, body, retain in published("mic", None, None, 0.9, 0.8, None) if retain]
    assert states == [{"pets": None}, {"pets": "dog"}, {"pets": None}]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"url": "http://broker"}, "mqtts"),
        ({"url": "mqtt://me:secret@broker"}, "apart"),
        ({"url": "mqtt://broker", "authority": "ca.pem"}, "mqtts://"),
        ({"topic": "home/#"}, "wildcards"),
    ],
)
def test_settings_that_cannot_work_are_refused(table, cause):
    with pytest.raises(ValueError, match=cause):
        Settings(mqtt=table)
