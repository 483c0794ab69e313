"""SIP with programs that we did not write: Asterisk, baresip, Kamailio and SIPp. All listen on loopback."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

from earmark.audio.files import read
from tests.ingest.sip.sipp import ANSWERED, reordered, sent, sipp, transferred
from tests.ingest.sip.support import KEYS, attended, sip_port
from tests.ingest.test_real_asterisk import Asterisk
from tests.support.calls import prompt_path
from tests.support.daemon import PATIENCE, Daemon, free_port, metrics, wait_for
from tests.support.needs import ROOT, need_program
from tests.support.tls import certify, table
from tests.telephony import sip_wire
from tests.telephony.callers import outline, watching

TRUNK, DIALPLAN, EXTENSION = re.findall(r"```ini\n(.*?)```", (ROOT / "docs" / "sip.md").read_text(), re.DOTALL)
MODULES = """res_sorcery_astdb res_pjsip res_pjsip_session res_pjsip_pubsub chan_pjsip res_pjsip_sdp_rtp res_pjsip_refer
res_pjsip_registrar res_pjsip_authenticator_digest res_pjsip_endpoint_identifier_user res_pjsip_diversion
res_pjsip_caller_id res_pjsip_dtmf_info res_srtp codec_alaw codec_g722 app_senddtmf bridge_holding res_musiconhold"""
REDIRECTED = "[lines.redirected]\nnumbers = '200'\nattendant.method = 'redirect'\n"
EXTENSIONS = {"700": "udp", "701": "tcp", "702": "tls"}
WAYS = {
    "g722": "allow = !all,g722",
    "alaw": "allow = !all,alaw\ndtmf_mode = info",
    "inband": "dtmf_mode = inband",
    "secure": "media_encryption = sdes",
    "tcp": "",
}


@pytest.fixture(scope="module")
def pbx_ports():
    return dict.fromkeys(("udp", "tcp"), free_port()) | {"tls": free_port()}


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    """The folder of the one certificate that Earmark and Asterisk both use, and a context that trusts it."""
    return (folder := tmp_path_factory.mktemp("tls")), certify(folder)


def account(user, server, more=""):
    return f"[[sip.accounts]]\nserver = '{server}'\nuser = '{user}'\npassword = 'choose-your-own'\n{more}\n"


@pytest.fixture(scope="module")
def earmark(classifier, pbx_ports, certified):
    folder, trust = certified
    authority = f"authority = '{folder}/chain.pem'"
    servers = {user: f"sip:127.0.0.1:{pbx_ports[name]};transport={name}" for user, name in EXTENSIONS.items()}
    accounts = "".join(account(user, server, authority) for user, server in servers.items())
    accounts += account("untrusting", servers["702"])
    config = f"{attended('wait_seconds = 3')}{REDIRECTED}[sip]\nport = 0\ntls_port = 0\n{accounts}{table(folder)}"
    with Daemon("--audiosocket", 0, config=config, tls=trust) as daemon:
        yield daemon


def pjsip(earmark, ports, folder):
    trunk = TRUNK.replace("127.0.0.1:5070", f"127.0.0.1:{sip_port(earmark)}")
    text = "".join(
        f"[{name}]\ntype = transport\nprotocol = {name}\nbind = 127.0.0.1:{own}\nmethod = tlsv1_2\n"
        for name, own in ports.items()
    )
    text += f"cert_file = {folder}/chain.pem\npriv_key_file = {folder}/key.pem\n"
    for way, lines in WAYS.items():
        own = re.sub(r"\bearmark\b(?!-)", way, trunk).replace(
            "type = endpoint", "type = endpoint\nmoh_passthrough = yes"
        )
        own = own.replace(f"aors = {way}", f"aors = {way}\n{lines}")
        contact = {
            "secure": f":{sip_port(earmark, 'SIP over TLS')}\\;transport=tls",
            "tcp": f":{sip_port(earmark)}\\;transport=tcp",
        }
        text += own.replace(f":{sip_port(earmark)}", contact.get(way, f":{sip_port(earmark)}"))
    return text + trunk + "".join(EXTENSION.replace("700", user) for user in EXTENSIONS)


@pytest.fixture(scope="module")
def asterisk(earmark, prompts, pbx_ports, certified, tmp_path_factory):
    switch = Asterisk(folder := tmp_path_factory.mktemp("pbx"), earmark, {code: prompts[code] for code in KEYS})
    dials = {way: f"100@{way}" for way in WAYS} | {"redirected": "200@earmark"} | {user: user for user in EXTENSIONS}
    incoming = DIALPLAN.partition("[earmark-routes]")[0].replace(",5)", ",60)")
    # These queues have no music, and Asterisk reports a transfer's outcome only when it plays something.
    plan = DIALPLAN.replace("1,Queue(", f"1,Playback({folder}/question)\n same => n,Queue(")
    plan += "".join(incoming.replace("[incoming]", f"[sip-{w}]").replace("100@earmark", to) for w, to in dials.items())
    plan += "[caller](+)\nexten => keying,1,Wait(7)\n same => n,SendDTMF(3)\n same => n,Wait(60)\n"
    plan += "exten => holding,1,Stasis(router)\n"
    more = {"extensions": plan, "pjsip": pjsip(earmark, pbx_ports, certified[0])}
    more |= dict.fromkeys(("rtp", "musiconhold"), "[general]\n")
    more["cli"] = "[startup_commands]\nrtcp set debug on = yes\n"
    more["modules"] = "".join(f"load = {module}.so\n" for module in MODULES.split())
    for name, text in more.items():
        with (folder / f"{name}.conf").open("a") as file:
            file.write(text)
    with switch.running():
        yield switch


def test_asterisk_puts_callers_in_their_queues_over_each_transport_and_codec(asterisk, earmark):
    wanted = {"incoming": "fr", "sip-g722": "it", "sip-secure": "fr", "sip-tcp": "it", "sip-redirected": "fr"}
    numbers = {way: asterisk.call(way, language) for way, language in wanted.items()}
    assert {way: asterisk.queue_of(number) for way, number in numbers.items()} == wanted
    wait_for(lambda: not metrics(earmark)["earmark_sip_dialogs",], "every dialog to end")
    assert ("earmark_transfers_total", "failed") not in metrics(earmark)
    assert all(f"PT: {kind} (" in asterisk.log for kind in (200, 202))  # It has read our RTCP.


def test_asterisk_sends_a_key_in_each_way(asterisk):
    numbers = [asterisk.call(way, "keying") for way in ("incoming", "sip-alaw", "sip-inband")]
    assert [*map(asterisk.queue_of, numbers)] == ["it"] * 3


def test_asterisk_holds_a_call_and_takes_it_back(asterisk, earmark):
    address = f"127.0.0.1:{asterisk.http_port}/ari"
    with (
        connect(f"ws://{address}/events?app=router&api_key=router:secret", proxy=None) as ari,
        watching(earmark) as events,
    ):
        number = asterisk.call("sip-tcp/nm", "holding")  # These options make a local channel pass a hold on.
        while (event := json.loads(ari.recv(PATIENCE)))["type"] != "StasisStart":
            pass
        while events("start")[-1]["metadata"]["caller"] != number:
            pass
        time.sleep(1)  # Until Asterisk has joined the two channels.
        for method, code in (("POST", "paused"), ("DELETE", "resumed")):
            url = f"http://{address}/channels/{event['channel']['id']}"
            httpx.request(method, f"{url}/hold", auth=("router", "secret"), trust_env=False).raise_for_status()
            while events("status")[-1]["code"] != code:
                pass
        httpx.post(f"{url}/dtmf?dtmf=2", auth=("router", "secret"), trust_env=False).raise_for_status()
        assert asterisk.queue_of(number) == "fr"


def test_asterisk_calls_earmark_as_a_registered_extension_over_each_transport(asterisk, earmark):
    for user in EXTENSIONS:
        earmark.wait_for_log(f"registered as {user}@")
    numbers = [asterisk.call(f"sip-{user}", "fr") for user in EXTENSIONS]
    assert [*map(asterisk.queue_of, numbers)] == ["fr"] * 3
    earmark.wait_for_log("cannot register as untrusting@.*certificate verify failed")


@contextmanager
def running(log, *command):
    with (
        log.open("w") as file,
        subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=file, stderr=file, process_group=0
        ) as process,
    ):
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # Kamailio has children, and baresip would wait for a goodbye.


@pytest.fixture(scope="module")
def proxy_port():
    return free_port()


@pytest.fixture(scope="module")
def plain(classifier, proxy_port):
    config = attended("method = 'bye'") + "[lines.a]\nnumbers = 600\nattendant.method = 'refer'\n"
    with Daemon("--sip", 0, config=config + account("600", f"sip:127.0.0.1:{proxy_port}")) as daemon:
        yield daemon


@contextmanager
def softphone(folder, uri, codec, account=""):
    """It says a French sentence, and records what it hears."""
    subprocess.run(
        [need_program("sox", "sox"), prompt_path("fr"), "-r", codec.split("/")[1], folder / "said.wav", "repeat", "9"],
        check=True,
    )
    modules = "".join(f"module {name}.so\n" for name in ("g711", "opus", "srtp", "aufile", "aubridge", "sndfile"))
    (folder / "config").write_text(
        f"sip_listen 127.0.0.1:0\nnet_interface 127.0.0.1\n"
        f"module_path /usr/lib/baresip/modules\n{modules}module_app account.so\n"
        f"module_app menu.so\naudio_source aufile,{folder}/said.wav\naudio_player aubridge,none\nsnd_path {folder}\n"
        "opus_stereo no\nopus_sprop_stereo no\n"
    )
    (folder / "accounts").write_text(f"<sip:5550100@127.0.0.1>;regint=0;audio_codecs={codec}{account}\n")
    with running(log := folder / "log", need_program("baresip", "baresip-core"), "-f", folder, "-e", f"/dial {uri}"):
        yield log


def test_baresip_hears_the_greeting_and_is_understood_in_opus_over_srtp(plain, tmp_path):
    with watching(plain) as events:
        with softphone(tmp_path, f"sip:100@127.0.0.1:{sip_port(plain)}", "opus/48000/1", ";mediaenc=srtp-mand") as log:
            wait_for(lambda: "terminated" in log.read_text(), "the call's end")
        seen = events()
    assert (outline(seen), seen[2]["route"], "SRTP is Enabled" in log.read_text()) == (
        ["attendant", "confident"],
        "fr",
        True,
    )
    assert read(next(tmp_path.glob("*dec.wav"))).std() > 0.02


def test_sipp_opens_holds_and_closes_a_recording_session(plain, tmp_path):
    body, headers = sip_wire.recording_body("[media_port]"), ("Require: siprec", f"Content-Type: {sip_wire.MULTIPART}")
    held = (
        sent("INVITE", 2, *headers, body=body.replace("sendonly", "inactive"))
        + '<recv response="200"/>'
        + sent("ACK", 2)
    )
    with watching(plain) as events:
        scenario = sent("INVITE", 1, *headers, body=body) + ANSWERED + held + sent("BYE", 3) + '<recv response="200"/>'
        sipp(plain, tmp_path, scenario, "-m", 1, "-t", "t1")
        starts = [event for event in events() if event["type"] == "start"]
    assert [(event["source"], event["metadata"]["caller"]) for event in starts] == [("siprec", "+15550111")] * 2


@pytest.mark.parametrize(("is_untidy", "lost"), [(True, 0), (False, 10)])
def test_sipps_calls_are_transferred_once_though_messages_are_lost_or_repeated(
    plain, prompts, tmp_path, is_untidy, lost
):
    (tmp_path / "said.ulaw").write_bytes(prompts["fr"])
    before = metrics(plain).get(("earmark_transfers_total", "routed"), 0)
    sipp(
        plain, tmp_path, transferred(is_untidy=is_untidy), "-m", 8, "-r", 4, "-lost", lost, "-default_behaviors", "none"
    )
    wait_for(lambda: not metrics(plain)["earmark_sip_dialogs",], "every dialog to end")
    assert metrics(plain)["earmark_transfers_total", "routed"] == before + 8


def test_sipps_call_is_transferred_though_its_messages_overtake_each_other(plain, prompts, tmp_path):
    (tmp_path / "said.ulaw").write_bytes(prompts["fr"])
    wait_for(lambda: not metrics(plain)["earmark_streams",], "the earlier calls to end")
    with watching(plain) as events:
        sipp(plain, tmp_path, reordered(), "-m", 1)
        assert outline(events()) == ["attendant", "confident"]


def test_kamailio_stays_on_the_path_of_the_refer_and_the_bye_and_has_their_password(plain, proxy_port, tmp_path):
    port, modules = proxy_port, next(Path("/usr/lib").glob("*/kamailio/modules"), "")
    loading = "\n".join(f'loadmodule "{name}.so"' for name in ("tm", "sl", "rr", "pv", "xlog", "siputils", "auth"))
    (tmp_path / "kamailio.cfg").write_text(f"""#!KAMAILIO
        listen=udp:127.0.0.1:{port}
        children=1
        disable_tcp=yes
        auto_aliases=no
        dns=no
        rev_dns=no
        mpath="{modules}"
        {loading}
        request_route {{
            if ($sp == {sip_port(plain)} && !pv_proxy_authenticate("pbx", "choose-your-own", "0")) {{
                proxy_challenge("pbx", "1");
                exit;
            }}
            if ($rm == "REGISTER") {{ sl_send_reply("200", "OK"); exit; }}
            if (!has_totag()) {{ record_route(); $du = "sip:127.0.0.1:{sip_port(plain)}"; }}
            else if (loose_route()) {{ xlog("L_ERR", "routed $rm $au $hdr(Refer-To)\\n"); }}
            if ($rm == "REFER") {{ sl_send_reply("403", "No"); exit; }}  # Or baresip would dial the target.
            t_relay();
        }}""")
    command = need_program("kamailio", "kamailio"), "-f", tmp_path / "kamailio.cfg", "-DDE", "-Y", tmp_path, "-m", 16
    with running(log := tmp_path / "proxy", *command), softphone(tmp_path, f"sip:600@127.0.0.1:{port}", "PCMU/8000/1"):
        wait_for(lambda: "routed BYE 600" in log.read_text(), "the BYE", 60)
    assert [part in log.read_text() for part in ("routed ACK", "routed REFER 600 <sip:fr@127.0.0.1>")] == [True] * 2
