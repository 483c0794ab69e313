"""Inside the real frameworks, each in this process and against a daemon."""

import asyncio
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from earmark.audio.pcm import decode
from earmark.errors import SettingsError
from tests.integrations.support import pcm_frames, until
from tests.support.daemon import PATIENCE, Daemon, environment, free_port
from tests.support.needs import ROOT

OPTIONS = {"languages": "en,es,fr", "no_speech_seconds": 200, "deadline_seconds": 200}


@pytest.fixture(autouse=True)
def time_to_finish(monkeypatch):
    """The tests send a whole call at once, so much of it is still unheard when the agent stops."""
    monkeypatch.setattr("earmark.integrations.monitor._FINISHING_SECONDS", PATIENCE)


@pytest.fixture(params=["library", "daemon"])
def analyser(request, classifier, daemon):
    return classifier if request.param == "library" else daemon.url


def track(user_id, mulaw, source="microphone"):
    """A participant's frames, as Daily's transport makes them."""
    from pipecat.frames.frames import UserAudioRawFrame

    frames = [UserAudioRawFrame(pcm, 8000, 1, user_id=user_id) for pcm in pcm_frames(mulaw)]
    for frame in frames:
        frame.transport_source = source
    return frames


def run_pipeline(processor, frames):
    """Returns the frames that came out downstream, and upstream."""
    from pipecat.tests.utils import run_test

    return asyncio.run(run_test(processor, frames_to_send=frames, start_timeout=PATIENCE))


def test_pipecat_reports_the_callers_language_and_its_change_but_not_the_bots(analyser, prompts):
    from pipecat.frames.frames import BotStartedSpeakingFrame, BotStoppedSpeakingFrame, InputAudioRawFrame

    from earmark.integrations.pipecat import CallerLanguageFrame, EarmarkProcessor

    def audio(mulaw):
        return [InputAudioRawFrame(pcm, 8000, 1) for pcm in pcm_frames(mulaw)]

    processor, told = EarmarkProcessor(analyser, **OPTIONS), []
    processor.add_event_handler("on_language", lambda processor, frame: told.append(frame.language))
    echo = [BotStartedSpeakingFrame(), *audio(prompts["en"]), BotStoppedSpeakingFrame()]
    sent = echo + audio(prompts["fr"] + b"\xff" * 8000 + prompts["es"] * 3)
    down, up = run_pipeline(processor, sent)
    assert [frame.language for frame in down if isinstance(frame, CallerLanguageFrame)] == told == ["fr", "es"]
    assert ([frame for frame in down if not isinstance(frame, CallerLanguageFrame)], up) == (sent, [])


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, ["fr"]), ({"user_id": "second"}, ["es"]), ({"language": "fr-CA"}, [])],
    ids=["first heard", "named", "starting language"],
)
def test_pipecat_follows_one_participant_of_a_room(classifier, prompts, options, expected):
    from pipecat.frames.frames import InputAudioRawFrame

    from earmark.integrations.pipecat import EarmarkProcessor

    tracks = [
        track("muted", b"\xff" * 32_000),
        track("first", prompts["fr"]),
        track("second", prompts["es"]),
        track("first", prompts["en"], "screenAudio"),
        [InputAudioRawFrame(pcm, 8000, 1) for pcm in pcm_frames(prompts["en"])],
    ]
    processor, told, events = EarmarkProcessor(classifier, **OPTIONS, **options), [], []
    processor.add_event_handler("on_language", lambda processor, frame: told.append(frame.language))
    processor.add_event_handler("on_event", lambda processor, event: events.append(event))
    run_pipeline(processor, [frame for frames in zip(*tracks, strict=True) for frame in frames])
    assert (told, events[-1].time) == (expected, pytest.approx(4, abs=0.1))


def test_pipecat_decides_afresh_for_the_next_participant(classifier, prompts):
    from pipecat.frames.frames import InputTransportMessageFrame

    from earmark.integrations.pipecat import EarmarkProcessor

    def forget_who_left(processor, frame):
        if isinstance(frame, InputTransportMessageFrame):
            processor.user_id = None

    processor, decisions = EarmarkProcessor(classifier, **OPTIONS), []
    processor.add_event_handler("on_before_process_frame", forget_who_left)
    processor.add_event_handler("on_language", lambda processor, frame: decisions.append(frame.decision))
    left = InputTransportMessageFrame("left")
    run_pipeline(processor, [*track("first", prompts["fr"]), left, *track("second", prompts["es"])])
    assert [decision.language for decision in decisions] == ["fr", "es"]
    assert decisions[0].stream != decisions[1].stream


def test_a_pipeline_that_is_refused_goes_on_and_is_told_once(classifier, prompts):
    from pipecat.frames.frames import InputAudioRawFrame

    from earmark.integrations.pipecat import EarmarkProcessor

    sent = [InputAudioRawFrame(pcm, 8000, 1) for pcm in pcm_frames(prompts["fr"])]
    with Daemon(config='token = "one-that-the-bot-lacks"', ready=False) as daemon:
        down, (error,) = run_pipeline(processor := EarmarkProcessor(daemon.url), sent)
    assert (down, "a valid token is needed" in error.error, processor.is_usable) == (sent, True, True)


@pytest.mark.parametrize(
    "options", [{"languages": "en,xx"}, {"paused": True}, {"language": "xx"}, {"language": "en,es"}, {"langauge": "en"}]
)
def test_a_wrong_option_fails_before_any_call(options):
    from earmark.integrations.pipecat import EarmarkProcessor

    with pytest.raises(SettingsError, match=next(iter(options))):
        EarmarkProcessor("127.0.0.1:1", **options)


class Session:
    """A real LiveKit session, whose room is the test."""

    async def __aenter__(self):
        from livekit.agents import Agent, AgentSession
        from livekit.agents.voice import io

        frames = self._frames = asyncio.Queue()

        class Microphone(io.AudioInput):
            async def __anext__(self):
                return await frames.get()

        class Loudspeaker(io.AudioOutput):
            """It plays until it is told that it has finished."""

            async def capture_frame(self, frame):
                await super().capture_frame(frame)
                self.on_playback_started(created_at=0)

            def flush(self):
                super().flush()

            def clear_buffer(self):
                self.on_playback_finished(playback_position=0, interrupted=True)

        self.real = AgentSession(vad=None, turn_handling={"turn_detection": "manual"})
        self.real.input.audio = Microphone(label="test")
        self.real.output.audio = Loudspeaker(label="test", capabilities=io.AudioOutputCapabilities(pause=False))
        await self.real.start(Agent(instructions=""))
        return self

    async def __aexit__(self, *exception):
        await self.real.aclose()

    async def hear(self, mulaw):
        for frame in self._audio(mulaw):
            self._frames.put_nowait(frame)
        await until(self._frames.empty)

    async def speak_with_echo(self, mulaw):
        async def voice():
            for frame in self._audio(mulaw):
                yield frame

        speech = self.real.say("How may I help?", audio=voice())
        await until(lambda: self.real.agent_state == "speaking")
        await self.hear(mulaw)
        await speech.interrupt()
        await until(lambda: self.real.agent_state != "speaking")

    def _audio(self, mulaw):
        from livekit import rtc

        return [rtc.AudioFrame(pcm, 8000, 1, len(pcm) // 2) for pcm in pcm_frames(mulaw)]


def test_livekit_reports_the_callers_language_and_its_change_but_not_the_agents(analyser, prompts):
    from earmark.integrations.livekit import EarmarkListener

    listener, languages, events = EarmarkListener(analyser, **OPTIONS), [], []
    listener.on("language_changed", lambda event: languages.append(event.language))
    listener.on("event", lambda event: events.append(event.type))
    listener.on("language_changed", lambda event: event + 1)  # A handler's bug must not stop it.

    async def converse():
        async with Session() as session:
            listener.start(session.real)
            await session.speak_with_echo(prompts["en"])
            await session.hear(prompts["fr"] + b"\xff" * 8000 + prompts["es"] * 3)
            await until(lambda: listener.language == "es")
        await until(lambda: "end" in events)

    asyncio.run(converse())
    assert languages == ["fr", "es"]


def test_a_listener_outlasts_its_daemons_restart(classifier, prompts):
    from earmark.integrations.livekit import EarmarkListener

    port, errors = free_port(), []
    listener = EarmarkListener(f"127.0.0.1:{port}", **OPTIONS)
    listener.on("error", lambda error: errors.append(str(error)))

    async def converse():
        async with Session() as session, asyncio.timeout(PATIENCE):
            listener.start(session.real)
            for language in ("fr", "en"):
                with Daemon(port=port) as daemon:
                    while listener.language != language:
                        await session.hear(prompts[language])
                        await asyncio.sleep(1)
                    daemon.process.kill()

    asyncio.run(converse())
    assert "lost the connection" in errors[0]


@pytest.mark.parametrize(("framework", "output"), [("pipecat", "aura-2-celeste-es"), ("livekit", "Answer in Spanish.")])
def test_the_example_switches_language(classifier, prompts, tmp_path, framework, output):
    example = ROOT / "examples" / f"{framework}_agent.py"
    soundfile.write(tmp_path / "call.wav", np.pad(decode(prompts["es"], "mulaw"), (0, 8000)), 8000)
    variables = environment(XDG_CONFIG_HOME=str(tmp_path), EARMARK_DATA_DIR=str(tmp_path))
    patient = f"from earmark.integrations import monitor; monitor._FINISHING_SECONDS = {PATIENCE}"
    program = f"{patient}; import runpy; runpy.run_path({str(example)!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", program, "call.wav"], cwd=tmp_path, env=variables, capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (0, f"es: {output}\n"), done.stderr.decode()
    assert len(example.read_text().splitlines()) < 60
