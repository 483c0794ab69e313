"""A LiveKit session that hands over to an agent in its caller's language. A recording stands in for the room.

python examples/livekit_agent.py call.wav [DAEMON_URL]
"""

import asyncio
import sys

from livekit.agents import Agent, AgentSession
from livekit.agents.utils.audio import audio_frames_from_file
from livekit.agents.voice import io

from earmark import Classifier
from earmark.integrations.livekit import EarmarkListener

GREETINGS = {"en": "How may I help?", "es": "¿En qué puedo ayudarle?", "fr": "Comment puis-je vous aider ?"}


class Receptionist(Agent):
    """A real one would also take the `stt` and `tts` for its language."""

    def __init__(self, language):
        super().__init__(instructions=f"Answer in the language whose code is {language}.")
        self.language = language

    async def on_enter(self):
        print(f"{self.language}: {GREETINGS[self.language]}")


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
    earmark = EarmarkListener(url or Classifier(), languages=list(GREETINGS))
    session = AgentSession(vad=None, turn_handling={"turn_detection": "manual"})
    session.input.audio = caller = Recording(path)
    await session.start(Agent(instructions="Listen."))

    earmark.on("language_changed", lambda event: session.update_agent(Receptionist(event.language)))
    earmark.start(session)

    await caller.has_ended.wait()
    await earmark.aclose()
    await session.aclose()


asyncio.run(main(*sys.argv[1:]))
