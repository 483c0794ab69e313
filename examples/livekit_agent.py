"""A LiveKit session that changes to its caller's language. A recording stands in for the room.

python examples/livekit_agent.py call.wav [DAEMON_URL]
"""

import asyncio
import sys

from livekit.agents import Agent, AgentSession
from livekit.agents.utils.audio import audio_frames_from_file
from livekit.agents.voice import io

from earmark import Classifier
from earmark.integrations.livekit import EarmarkListener

PROMPTS = {"en": "Answer in English.", "es": "Answer in Spanish.", "fr": "Answer in French."}


class Recording(io.AudioInput):
    def __init__(self, path):
        super().__init__(label="recording")
        self.frames, self.has_ended = audio_frames_from_file(path, sample_rate=24000), asyncio.Event()

    async def __anext__(self):
        if (frame := await anext(self.frames, None)) is None:
            self.has_ended.set()
            raise StopAsyncIteration
        await asyncio.sleep(frame.duration)
        return frame


async def main(path, url=None):
    earmark = EarmarkListener(url or Classifier(), language="en", languages=list(PROMPTS))
    session = AgentSession(vad=None, turn_handling={"turn_detection": "manual"})
    session.input.audio = caller = Recording(path)
    await session.start(Agent(instructions=PROMPTS["en"]))

    # A real agent would also pass the `stt` and `tts` for the language.
    earmark.on("language_changed", lambda event: earmark.update_options(instructions=PROMPTS[event.language]))
    earmark.start(session)

    await caller.has_ended.wait()
    await earmark.aclose()
    print(f"{earmark.language}: {session.current_agent.instructions}")
    await session.aclose()


asyncio.run(main(*sys.argv[1:]))
