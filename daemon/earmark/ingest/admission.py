"""Admits calls, and gives each leg its stream."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from ipaddress import IPv6Address, ip_address
from typing import Any

from earmark.common.calls import Leg
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import StreamSpec
from earmark.errors import EarmarkError, StreamRefusedError
from earmark.ingest.options import CallOptions
from earmark.ingest.refusals import Refusals
from earmark.ingest.settings import CallSettings
from earmark.live.feed import Feed
from earmark.live.runner import Runner, check_id
from earmark.monitoring import metrics
from earmark.telephony.attendant import attended
from earmark.telephony.parser import Open, Parameters, Parser
from earmark.vad.prompts import Prompts

EXPECT_SECONDS = 60
_MOST_EXPECTED = 1000
_ENDING_SECONDS = 5
_RATE_UNTIL_AUDIO = 8000


async def _nothing(metadata: Mapping[str, str]) -> None:
    return None


class CallAdmission:
    def __init__(self, settings: CallSettings, runner: Runner) -> None:
        self.settings, self.hub, self._runner = settings, runner.hub, runner
        self._expected: OrderedDict[str, tuple[float, CallOptions]] = OrderedDict()
        """Each with the time that it lapses."""
        self.refusals = Refusals(runner.feed)
        self.recall: Callable[[Mapping[str, str]], Awaitable[str | None]] = _nothing
        """The language that is remembered of a call with that metadata."""
        self.servers: dict[object, set[str]] = {}
        """The addresses of each SIP account's server, which may call like the allowed peers."""
        self._carrying: set[asyncio.Task[object]] = set()

    def check(self, parameters: Parameters) -> CallOptions:
        """For parameters whose sender can still be told what is wrong with them."""
        options = self._defaults()
        if faults := options.update(parameters):
            raise EarmarkError("; ".join(faults[:3]))
        return options

    def expect(self, call: str, parameters: Parameters) -> None:
        """Keep the details of a call whose protocol has no room for them."""
        check_id(call)
        options = self.check(parameters)
        if self._is_over(call):
            self.hub.supersede(call)
        elif (feed := self._runner.feed(call)) and feed.asked_at is None:
            feed.session.is_replaced = True  # An undecided one may be the very call, which has overtaken this.
        self.refusals.forget(call)
        self._runner.check_room(is_arriving=True)
        self._expected.pop(call, None)
        self._expected[call] = (time.monotonic() + EXPECT_SECONDS, options)
        if len(self._expected) > _MOST_EXPECTED:
            self._expected.popitem(last=False)

    async def forget(self, stream: str) -> bool:
        """Drop a stream's decision. Returns whether there is such a stream."""
        if (feed := self._runner.feed(stream)) and not feed.is_closing:
            await feed.forget()
            if self._runner.feed(stream):  # Or else it has ended meanwhile, as when its worker has died.
                return True
        if self._is_over(stream):
            self.hub.supersede(stream)
        return self.hub.state(stream) is not None

    async def connect(self, call: str, start: Open, parser: Parser[Any]) -> dict[Leg, Feed]:
        """Opens every leg, or raises `StreamRefusedError` and opens none."""
        source = parser.source
        streams = {leg: leg.stream(call) for leg in start.legs}
        options = self.options_of(call)
        given = options.given | {name.lower() for name, value in start.parameters.items() if value}
        faults = options.update({**start.parameters, **{k: v for k, v in start.numbers.items() if k not in given}})
        options.remembered = await self.recall(options.metadata)
        with self.refusals.noting(call):
            for stream in streams.values():
                check_id(stream)
                # A dialplan may come straight back with the id of a call that is just ending.
                if (earlier := self._runner.feed(stream)) and earlier.is_closing:
                    await self.hub.wait_for(stream, "end", _ENDING_SECONDS)
            for stream in streams.values():
                self._check_free(stream, source)
            self._runner.check_room(len(streams), is_arriving=True)

        legs: dict[Leg, Feed] = {}
        if options.end_on_decision is None:
            options.end_on_decision = self.settings.end_on_decision
        for leg, stream in streams.items():
            spec = options.spec(stream, _RATE_UNTIL_AUDIO, source)
            if start.playback_rate and options.attendant and spec.is_caller:
                spec = attended(spec, *self.line_settings(spec))
            spec = replace(spec, ends_at_decision=spec.ends_at_decision or parser.transfers)
            if len(streams) > 1 and leg is Leg.INBOUND:
                spec = replace(spec, has_outbound=parser.has_one_clock)
            elif len(streams) > 1:
                spec = replace(spec, is_paused=False, ends_at_decision=False, remembered=None)
            try:
                legs[leg] = feed = self._runner.open(spec, is_own=False)
            except StreamRefusedError:  # The daemon has become late since the first leg.
                for opened in legs.values():
                    opened.close()
                raise
            feed.session.is_from_switch = True
            if faults:
                feed.report("bad-parameter", f"the call goes on without {'; '.join(faults[:3])}")
        self.arrived(call, first := next(iter(legs.values())), options)
        if first.spec.call == call:  # Or else it is one more leg of a call that has been counted.
            metrics.CALLS.labels(source, options.line or "").inc()
        return legs

    def options_of(self, call: str) -> CallOptions:
        """A copy of what `expect` was told, or the defaults. It holds until `arrived`."""
        return options.copy() if (options := self._announced(call)) else self._defaults()

    def label_expected(self, call: str, language: str | None) -> bool:
        """Returns whether such a call has been announced, and has yet to come."""
        if options := self._announced(call):
            options.label = language
        return bool(options)

    def arrived(self, call: str, feed: Feed, options: CallOptions) -> None:
        for status in options.statuses:
            feed.report(*status)
        self.refusals.forget(call)
        self._expected.pop(call, None)

    def track_this_task(self) -> None:
        """It carries a call, so `until_hung_up` waits for it."""
        task = asyncio.current_task()
        assert task
        self._carrying.add(task)
        task.add_done_callback(self._carrying.discard)

    async def until_hung_up(self, seconds: float) -> None:
        """A switch that is told goodbye goes on with its call. One that is cut off may drop it."""
        if self._carrying:
            await asyncio.wait(self._carrying, timeout=seconds)

    def line_settings(self, spec: StreamSpec) -> tuple[EngineSettings, Prompts | None]:
        return self._runner.settings.for_call(spec.line, spec.decision), self._runner.models.prompts.get(spec.line)

    def check_room(self) -> None:
        """Raises `StreamRefusedError`."""
        self._runner.check_room()

    def _announced(self, call: str) -> CallOptions | None:
        lapses, options = self._expected.get(call, (0, None))
        return options if lapses >= time.monotonic() else None

    def _is_over(self, stream: str) -> bool:
        return feed.is_closing if (feed := self._runner.feed(stream)) else stream in self.hub.ended

    def _check_free(self, stream: str, source: str) -> None:
        if feed := self._runner.feed(stream):
            feed.report("repeated-id", f"another call with this id came over {source}, and was refused")
            raise StreamRefusedError.taken(stream)

    def _defaults(self) -> CallOptions:
        return CallOptions.under(self._runner.settings, self.settings.region)

    def admits(self, peer: str) -> bool:
        """Whether an address may send SIP, AudioSocket or RTP, which have no credentials."""
        address = ip_address(peer)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        if any(str(address) in addresses for addresses in self.servers.values()):
            return True
        allowed = self.settings.allowed_peers
        return any(address in network for network in allowed) if allowed else address.is_loopback
