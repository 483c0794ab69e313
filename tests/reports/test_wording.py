from earmark.events import Transcript
from earmark.reports.wording import describe


def test_a_transcript_has_its_line_in_tail():
    event = Transcript(stream="a", start=0, end=1, speaker="Ada", language="es", text="Hola\x1b")
    assert describe(event).endswith("transcript  Ada, Spanish: Hola?")
