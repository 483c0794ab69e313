"""The manual's recipe in a real pipeline. Pipecat's own Deepgram clients talk to a stand-in server."""

import asyncio
import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from pipecat.frames.frames import (
    InputAudioRawFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TranscriptionFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.processors.filters.identity_filter import IdentityFilter
from pipecat.services.deepgram.flux.stt import DeepgramFluxSTTService
from pipecat.services.deepgram.tts import DeepgramTTSService
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings, STTSettings
from pipecat.services.stt_service import STTService
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner
from websockets.asyncio.server import serve

from tests.integrations.support import pcm_frames, run_recipe


class Recogniser(STTService):
    """As Deepgram's Nova does, it takes a new language by connecting again."""

    def __init__(self):
        super().__init__(settings=STTSettings(model=None, language="en"), ttfs_p99_latency=0.3)
        self.connected_in = "en"

    async def run_stt(self, audio):
        yield None

    async def _update_settings(self, delta):
        if changed := await super()._update_settings(delta):
            await self._request_reconnect()
        return changed

    async def _do_reconnect(self):
        self.connected_in = self._settings.language


class Parrot(LLMService):
    """It answers with its instruction and the caller's last words."""

    def __init__(self):
        super().__init__(settings=LLMSettings(system_instruction="You are a receptionist. Answer in English."))

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            text = f"{self._settings.system_instruction} {frame.context.get_messages()[-1]['content']}"
            for answer in (LLMFullResponseStartFrame(), LLMTextFrame(text), LLMFullResponseEndFrame()):
                await self.push_frame(answer)
        else:
            await self.push_frame(frame, direction)


class Deepgram:
    """Keeps the messages that it gets, each with its connection's `model`."""

    def __init__(self):
        self.messages = []

    async def handle(self, socket):
        (model,) = parse_qs(urlsplit(socket.request.path).query)["model"]
        if model.startswith("flux"):
            await socket.send('{"type": "Connected"}')
        async for message in socket:
            if isinstance(message, str):
                self.messages.append(json.loads(message) | {"model": model})

    def received(self, kind):
        return [message for message in self.messages if message["type"] == kind]


def flux(url, model):
    return DeepgramFluxSTTService(api_key="test", url=url, settings=DeepgramFluxSTTService.Settings(model=model))


async def end_sentence(worker, stt, text):
    await worker.queue_frame(VADUserStoppedSpeakingFrame(stop_secs=0.2))
    await stt.push_frame(TranscriptionFrame(text, "", "", finalized=True))


def converse(recipe, classifier, sentence, make_recogniser, go_on):
    """The caller starts a sentence, and `go_on(worker, stt, deepgram)` takes over."""

    async def main():
        deepgram = Deepgram()
        async with serve(deepgram.handle, "127.0.0.1", 0) as server:
            url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            turns = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy()])
            pair = LLMContextAggregatorPair(
                LLMContext(), user_params=LLMUserAggregatorParams(user_turn_strategies=turns)
            )
            names = await run_recipe(
                recipe,
                classifier,
                transport=SimpleNamespace(input=IdentityFilter, output=IdentityFilter),
                stt=make_recogniser(url),
                llm=Parrot(),
                tts=DeepgramTTSService(api_key="test", base_url=url),
                user_aggregator=pair.user(),
                bot_aggregator=pair.assistant(),
            )
            worker, runner = PipelineWorker(names["pipeline"], enable_rtvi=False), WorkerRunner()
            audio = [InputAudioRawFrame(pcm, 8000, 1) for pcm in pcm_frames(sentence)]
            await worker.queue_frames([VADUserStartedSpeakingFrame(), *audio])
            await runner.add_workers(worker)
            running = asyncio.create_task(runner.run())
            try:
                await go_on(worker, names["stt"], deepgram)
            finally:
                await worker.cancel()
                await running

    asyncio.run(main())
