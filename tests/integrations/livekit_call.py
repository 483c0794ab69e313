"""The manual's recipe in a real session, with LiveKit's own VAD and stand-ins for the STT, the LLM and the TTS."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, NOT_GIVEN, AgentSession, llm, stt, tts
from livekit.agents.voice import io

from tests.integrations.support import LIVEKIT_RECIPE, SILENCE, pcm_frames, run_recipe, until


class Recogniser(stt.STT):
    """Its streams count their audio, and transcribe when the test says so."""

    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        self.streams = []

    async def _recognize_impl(self, *arguments, **options):
        raise NotImplementedError

    def stream(self, **options):
        self.streams.append(Recognition(stt=self, conn_options=DEFAULT_API_CONNECT_OPTIONS))
        return self.streams[-1]


class Recognition(stt.RecognizeStream):
    seconds = 0

    async def _run(self):
        async for frame in self._input_ch:
            self.seconds += getattr(frame, "duration", 0)

    def transcribe(self, text):
        words = stt.SpeechData(language="en", text=text)
        self._event_ch.send_nowait(stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[words]))


class Parrot(llm.LLM):
    """It answers with its instructions and all that the caller has said."""

    def chat(self, *, chat_ctx, tools=None, **options):
        return Answer(self, chat_ctx=chat_ctx, tools=[], conn_options=DEFAULT_API_CONNECT_OPTIONS)


class Answer(llm.LLMStream):
    async def _run(self):
        text = " ".join(message.text_content for message in self._chat_ctx.messages() if message.role != "assistant")
        self._event_ch.send_nowait(llm.ChatChunk(id="1", delta=llm.ChoiceDelta(role="assistant", content=text)))


class Voice(tts.TTS):
    def __init__(self):
        super().__init__(capabilities=tts.TTSCapabilities(streaming=False), sample_rate=8000, num_channels=1)
        self.sentences = []

    def synthesize(self, text, **options):
        self.sentences.append(text.strip())
        return Synthesis(tts=self, input_text=text, conn_options=DEFAULT_API_CONNECT_OPTIONS)


class Synthesis(tts.ChunkedStream):
    async def _run(self, output):
        output.initialize(request_id="1", sample_rate=8000, num_channels=1, mime_type="audio/pcm")
        output.push(bytes(3200))


class Microphone(io.AudioInput):
    def __init__(self):
        super().__init__(label="test")
        self.frames = asyncio.Queue()

    async def __anext__(self):
        return await self.frames.get()

    def hear(self, mulaw):
        for pcm in pcm_frames(mulaw):
            self.frames.put_nowait(rtc.AudioFrame(pcm, 8000, 1, len(pcm) // 2))


class Loudspeaker(io.AudioOutput):
    """It plays until it is interrupted."""

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self.on_playback_started(created_at=0)

    def flush(self):
        super().flush()

    def clear_buffer(self):
        self.on_playback_finished(playback_position=0, interrupted=True)


@asynccontextmanager
async def call_until_first_pause(classifier, sentence):
    """Earmark decides in the middle of the sentence, and the recogniser has yet to deliver it."""
    session = AgentSession(llm=Parrot(), turn_handling={"turn_detection": "vad", "interruption": {"mode": "vad"}})
    microphone = session.input.audio = Microphone()
    session.output.audio = Loudspeaker(label="test", capabilities=io.AudioOutputCapabilities(pause=False))
    recognisers, voices = {"en": Recogniser(), "es": Recogniser()}, {"en": Voice(), "es": Voice()}
    given = {"session": session, "ctx": SimpleNamespace(room=NOT_GIVEN), "recognisers": recognisers, "voices": voices}
    call, events = SimpleNamespace(**await run_recipe(LIVEKIT_RECIPE, classifier, **given)), []
    call.earmark.on("event", lambda event: events.append(event))
    try:
        microphone.hear(sentence[:8000])
        await until(lambda: session.user_state == "speaking")
        microphone.hear(sentence[8000:])
        await until(lambda: any(event.type == "decision" and event.language for event in events))
        microphone.hear(SILENCE)
        await until(lambda: session.user_state == "listening")
        yield call
    finally:
        await session.aclose()
        await call.earmark.aclose()
