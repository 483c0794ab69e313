"""What /metrics reports."""

from prometheus_client import Counter, Gauge, Histogram

STREAMS = Gauge("earmark_streams", "Open streams")
SUBSCRIBERS = Gauge("earmark_subscribers", "Connections that follow events")
AUDIO_SECONDS = Counter("earmark_audio_seconds", "Audio analysed")
OVERRUNS = Counter("earmark_overruns", "Times that a microphone's audio was lost")
LOOK_SECONDS = Histogram("earmark_look_seconds", "Time that a language look took")
LOOKS_SKIPPED = Counter("earmark_looks_skipped", "Chances of a look that overload took away")
UPDATES_DROPPED = Counter("earmark_updates_dropped", "Updates that slow subscribers lost")
CALLS = Counter("earmark_calls", "Calls taken", ["source"])
CALLS_REFUSED = Counter("earmark_calls_refused", "Calls turned away", ["why"])
CALL_FAULTS = Counter("earmark_call_faults", "Faults in calls, counting each repeat", ["code"])
WEBHOOKS = Counter("earmark_webhooks", "Events posted to webhooks", ["outcome"])
