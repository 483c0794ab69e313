import asyncio
import json

import pytest
import soundfile

from earmark.api.address import Address
from earmark.audio.pcm import decode
from earmark.bench.switches import DIALECTS
from earmark.bench.trial_call import TrialCall
from earmark.errors import DaemonError
from tests.support.daemon import Daemon, free_port, run
from tests.telephony import wire


@pytest.fixture
def recording(prompts, tmp_path):
    soundfile.write(tmp_path / "call.wav", decode(prompts["fr"], "mulaw"), 8000)
    return tmp_path / "call.wav"


def test_every_protocol_gets_its_route_in_real_time_and_without_a_fault(roomy, prompts):
    async def all_at_once():
        calls = (TrialCall(Address(roomy.url), via).place(wire.pieces(prompts["fr"], 160), {}) for via in DIALECTS)
        return await asyncio.gather(*calls)

    for via, (decision, wait) in zip(DIALECTS, asyncio.run(all_at_once()), strict=True):
        state = roomy.http.get(f"/v1/streams/{decision.stream}").json()
        assert (decision.route, state["start"]["source"], state["status"]) == ("queue-fr", via, None)
        assert wait > decision.time - 0.1


def test_the_command_signs_as_twilio_does_and_names_what_is_wrong(classifier, recording, tmp_path):
    config = 'tokens = { audio = "a-token-for-audio", events = "a-token-for-events" }\n'
    config += 'twilio.auth_token = "key"\ncalls.end_on_decision = true'
    with Daemon(config=config) as daemon:

        def call(*arguments, **variables):
            command = "call", recording, "--url", daemon.url, "--config", daemon.config, *arguments
            return run(*command, cwd=tmp_path, env=variables)

        assert json.loads(call("--via", "twilio", "--json", "--languages", "fr,it")[1])["route"] == "fr"
        assert call()[1].startswith("Decision: French")
        assert "X-Twilio-Signature" in call("--via", "twilio", EARMARK_TWILIO__AUTH_TOKEN="another")[2]
        assert "set calls.audiosocket_port" in call("--via", "audiosocket")[2]


@pytest.mark.parametrize("via", ["twilio", "audiosocket", "rtp"])
def test_no_daemon(via):
    with pytest.raises(DaemonError, match="cannot reach a daemon"):
        asyncio.run(TrialCall(Address(f"127.0.0.1:{free_port()}"), via).place([], {}))
