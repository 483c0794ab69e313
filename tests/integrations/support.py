import ast
import asyncio
import re

from tests.support.daemon import PATIENCE
from tests.support.needs import ROOT
from tests.telephony import wire

MANUAL = (ROOT / "docs" / "agents.md").read_text()
PIPECAT_RECIPE, LIVEKIT_RECIPE = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
SILENCE = b"\xff" * 8000
"""One second, as μ-law."""


def pcm_frames(mulaw):
    return wire.pieces(wire.pcm(mulaw), 320)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def run_recipe(recipe, analyser, **names):
    """Runs it with `analyser` in place of the daemon's URL, and returns its variables."""
    source, names["analyser"] = re.sub(r'"http://[\d.:]+"', "analyser", recipe), analyser
    if awaitable := eval(compile(source, "agents.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        await awaitable
    return names
