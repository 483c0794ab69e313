"""A Pipecat bot that switches to its caller's language. A recording stands in for the caller.

python examples/pipecat_agent.py call.wav [DAEMON_URL]
"""

import asyncio
import sys

import soundfile
from pipecat.frames.frames import EndFrame, InputAudioRawFrame, TTSUpdateSettingsFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.settings import TTSSettings
from pipecat.transcriptions.language import Language
from pipecat.workers.runner import WorkerRunner

from earmark import Classifier
from earmark.integrations.pipecat import EarmarkProcessor

VOICES = {"en": "aura-2-thalia-en", "es": "aura-2-celeste-es", "fr": "aura-2-agathe-fr"}


class PrintingVoice(FrameProcessor):
    """Stands in for a TTS service, which takes the same frame."""

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, TTSUpdateSettingsFrame):
            print(f"{frame.delta.language}: {frame.delta.voice}")
        await self.push_frame(frame, direction)


async def main(path, url=None):
    earmark = EarmarkProcessor(url or Classifier(), languages=list(VOICES))
    worker = PipelineWorker(Pipeline([earmark, PrintingVoice()]), enable_rtvi=False)

    @earmark.event_handler("on_language")
    async def switch(processor, frame):
        settings = TTSSettings(language=Language(frame.language), voice=VOICES[frame.language])
        await processor.push_frame(TTSUpdateSettingsFrame(delta=settings))

    @worker.event_handler("on_pipeline_started")
    async def call(worker, frame):
        with soundfile.SoundFile(path) as caller:
            for block in caller.blocks(caller.samplerate // 50, dtype="int16"):
                await worker.queue_frame(InputAudioRawFrame(block.tobytes(), caller.samplerate, caller.channels))
                await asyncio.sleep(0.02)
        await worker.queue_frame(EndFrame())

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


asyncio.run(main(*sys.argv[1:]))
