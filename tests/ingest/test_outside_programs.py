"""RTP from programs that we did not write."""

import shlex
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.support.daemon import PATIENCE, wait_for
from tests.support.needs import need_program
from tests.telephony.callers import new_id, open_rtp, outline, watching

FFMPEG_CODECS = {
    "en": ("-c:a pcm_mulaw", None),
    "es": ("-c:a pcm_alaw", None),
    "fr": ("-c:a g722 -ar 16000", None),
    "it": ("-c:a pcm_s16be -ar 16000", "L16/16000"),
    "ru": ("-c:a pcm_s16be -ar 44100 -ac 2", "L16/44100/2"),
}


def test_ffmpeg_in_every_codec(roomy, prompts):
    ffmpeg = need_program("ffmpeg", "ffmpeg")

    def place(language):
        call, (options, codec) = new_id(), FFMPEG_CODECS[language]
        with watching(roomy, call) as read:
            port = open_rtp(roomy, call, codec=codec or "")
            command = f"-v error -readrate 2 -f mulaw -ar 8000 -i - {options} -f rtp -seq 65520".split()
            target = f"rtp://127.0.0.1:{port}?rtcpport={port}&localaddr=127.0.0.1"
            subprocess.run([ffmpeg, *command, target], input=prompts[language], capture_output=True, check=True)
            wait_for(lambda: (roomy.http.get(f"/v1/streams/{call}").json()["update"] or {}).get("time") == 4, "the end")
            roomy.http.delete(f"/v1/streams/{call}")
            events = read()
        return events[1].get("route"), len(outline(events))

    with ThreadPoolExecutor(len(prompts)) as pool:
        assert list(pool.map(place, prompts)) == [(f"queue-{language}", 1) for language in prompts]


SCENARIO = """<?xml version="1.0"?>
<scenario name="caller">
  <send retrans="500"><![CDATA[
    INVITE sip:earmark@[remote_ip]:[remote_port] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    From: <sip:caller@[local_ip]>;tag=1
    To: <sip:earmark@[remote_ip]>
    Call-ID: [call_id]
    CSeq: 1 INVITE
    Content-Type: application/sdp
    Content-Length: [len]

    v=0
    c=IN IP4 [media_ip]
    m=audio [rtpstream_audio_port] RTP/AVP 0
  ]]></send>
  <recv response="200"/>
  <nop><action><exec rtp_stream="prompt.ul,1,0"/></action></nop>
  <pause milliseconds="100000"/>
</scenario>
"""


def accept(invite, port):
    """What a switch does: it answers with an SDP that sends the media to Earmark's port."""
    headers = [line for line in invite.split("\r\n") if line.startswith(("Via", "From", "To", "Call-ID", "CSeq"))]
    sdp = f"v=0\r\nc=IN IP4 127.0.0.1\r\nm=audio {port} RTP/AVP 0\r\n"
    return "\r\n".join(
        ["SIP/2.0 200 OK", *headers, "Content-Type: application/sdp", f"Content-Length: {len(sdp)}", "", sdp]
    )


def test_a_sip_call_from_sipp(routed, prompts, tmp_path):
    sipp, call = need_program("sipp", "sip-tester"), new_id()
    (tmp_path / "prompt.ul").write_bytes(prompts["fr"])
    (tmp_path / "caller.xml").write_text(SCENARIO)
    with socket.socket(type=socket.SOCK_DGRAM) as switch, watching(routed, call) as read:
        switch.bind(("127.0.0.1", 0))
        switch.settimeout(PATIENCE)
        options = shlex.split("-sf caller.xml -m 1 -nostdin -i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -bind_local")
        command = [sipp, f"127.0.0.1:{switch.getsockname()[1]}", *options]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as caller:
            try:
                invite, address = switch.recvfrom(4096)
                switch.sendto(accept(invite.decode(), open_rtp(routed, call)).encode(), address)
                decided = read("decision")[-1]
            finally:
                caller.kill()
    routed.http.delete(f"/v1/streams/{call}")
    assert decided["route"] == "queue-fr"
