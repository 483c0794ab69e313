"""The manual's recipes for FreeSWITCH, Twilio and jambonz, each with a stand-in for its switch."""

import json
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urljoin, urlsplit
from xml.etree import ElementTree

import httpx
import psutil
import pytest
from twilio.request_validator import RequestValidator
from websockets.exceptions import WebSocketException

from tests.support.daemon import PATIENCE, Daemon
from tests.support.needs import ROOT, need_program
from tests.telephony import wire
from tests.telephony.callers import new_id, open_rtp, watching, websocket_call

RECIPES = (ROOT / "docs" / "recipes.md").read_text()
# Passes each of the script's commands to the test, and reads its answer.
FREESWITCH = """
local function ask(_, ...) print(table.concat({...}, " ")) io.stdout:flush() return io.read() end
local function nothing() end
freeswitch = {API = function() return {execute = ask} end}
session = {answer = nothing, streamFile = nothing, ready = function() return true end}
function session:get_uuid() return "the-channel" end
function session:sleep(milliseconds) ask(nil, "sleep", milliseconds) end
function session:transfer(route) print("transfer " .. route) end
"""


def snippets(language):
    return re.findall(rf"```{language}\n(.*?)```", RECIPES, re.DOTALL)


def local(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def route_by_freeswitch(daemon, mulaw, *, starts=True, meanwhile=lambda: None):
    """Also the commands that the script gave."""
    command, given = [need_program("lua5.2", "lua5.2"), "-e", FREESWITCH + snippets("lua")[0]], []
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script,
        ExitStack() as stack,
    ):
        while (words := script.stdout.readline().split())[0] != "transfer":
            given.append(words[0])
            answer = ""
            if words[0] == "create_uuid":
                answer = new_id()
            elif words[0] == "sleep":
                time.sleep(int(words[1]) / 1000)
            elif words[0] == "curl":
                with suppress(httpx.TransportError):
                    limit = int(words[words.index("timeout") + 1])
                    is_frozen = (
                        psutil.pid_exists(pid := daemon.process.pid) and psutil.Process(pid).status() == "stopped"
                    )
                    answer = daemon.http.get(local(words[1]), timeout=limit if is_frozen else PATIENCE).text
            elif words[2] == "stop":
                stack.close()
            elif starts:
                answer = "+OK Success"
                with suppress(WebSocketException, OSError):  # The module connects after it has answered.
                    stack.enter_context(daemon.connect(local(words[3]))).send(wire.pcm(mulaw))
                meanwhile()
            print(answer or "-ERR", file=script.stdin, flush=True)
    return words[1], given


def test_freeswitch_gets_each_answers_own_route_when_it_asks_a_caller_twice(routed, prompts):
    assert [route_by_freeswitch(routed, prompts[language])[0] for language in ("fr", "it")] == ["queue-fr", "queue-it"]


def test_freeswitch_falls_through_at_once_whatever_fails(classifier, prompts):
    with Daemon(config="max_streams = 1") as daemon:
        assert route_by_freeswitch(daemon, b"", starts=False) == (
            "default",
            ["create_uuid", *["uuid_audio_stream"] * 2],
        )
        with watching(daemon, other := new_id()) as read:
            open_rtp(daemon, other)
            outcomes = [route_by_freeswitch(daemon, prompts["fr"])]
            daemon.http.delete(f"/v1/streams/{other}")
            read()
        outcomes.append(route_by_freeswitch(daemon, b"", meanwhile=lambda: daemon.process.send_signal(signal.SIGSTOP)))
        daemon.process.kill()
        daemon.process.wait()
        outcomes.append(route_by_freeswitch(daemon, prompts["fr"]))
    assert [(route, given.count("curl")) for route, given in outcomes] == [("default", 1)] * 3


@pytest.fixture(scope="module")
def public(classifier):
    (config,) = (snippet for snippet in snippets("toml") if "[twilio]" in snippet)
    with Daemon("--languages", "es,fr,it", config=config) as daemon:
        yield daemon


def signed(url, form=None):
    signature = RequestValidator("the account's auth token").compute_signature(url, form or {})
    return {"X-Twilio-Signature": signature}


def test_twilio_is_redirected_before_its_stream_opens_and_gets_each_answers_own_route(public, prompts):
    twiml, call = ElementTree.fromstring(snippets("xml")[0]), new_id()

    def follow_redirects():
        url, answer, form = "", twiml, {"CallSid": call}
        while redirect := answer.findtext("Redirect"):
            url = urljoin(url, redirect)
            response = public.http.post(local(url), data=form, headers=signed(url, form))
            answer = ElementTree.fromstring(response.raise_for_status().content)
        return answer.findtext("Enqueue")

    for language in ("fr", "it"):
        url = twiml.find("Start/Stream").get("url")
        with ThreadPoolExecutor() as pool, public.connect(local(url), additional_headers=signed(url)) as connection:
            route = pool.submit(follow_redirects)
            with suppress(WebSocketException):
                for message in websocket_call("twilio", call, prompts[language])[2]:
                    connection.send(message)
            assert route.result() == language
            list(connection)


def test_jambonzs_hook_passes_with_the_applications_own_password_beside_the_token(public, prompts):
    (_, listen, last), call = json.loads(snippets("json")[0]), new_id()
    assert last == {"verb": "enqueue", "name": "default"}
    assert listen["passDtmf"] is True  # Or jambonz sends no keys.
    credentials = {"Authorization": httpx.BasicAuth(**listen["wsAuth"])._auth_header}
    with public.connect(local(listen["url"]), additional_headers=credentials) as connection:
        connection.send(json.dumps({"callSid": call, **listen["metadata"]}))
        connection.send(wire.pcm(prompts["fr"]))
        list(connection)
    verbs = public.http.post(local(listen["actionHook"]), json={"call_sid": call}, auth=("application", "its-own"))
    assert verbs.json() == [{"verb": "enqueue", "name": "fr"}]
