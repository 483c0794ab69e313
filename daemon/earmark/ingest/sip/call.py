"""One SIP call: its dialog, its RTP ports and its session, from the INVITE to the transfer."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from urllib.parse import quote

from earmark.common.calls import Leg
from earmark.common.text import printable
from earmark.errors import StreamRefusedError
from earmark.events import Decision
from earmark.ingest.admission import CallAdmission
from earmark.ingest.call import Call
from earmark.ingest.options import NAMED_PARAMETERS
from earmark.ingest.ports import RtpPorts
from earmark.ingest.sip.settings import SipSettings
from earmark.live.feed import Feed
from earmark.monitoring import metrics
from earmark.telephony.attendant import FRAME_SECONDS
from earmark.telephony.parser import Datagram, Message, Open
from earmark.telephony.sip.dialog import Dialog, State
from earmark.telephony.sip.digest import Login
from earmark.telephony.sip.media import PLAYBACK_RATE, Path, RecordedMedia, SipMedia
from earmark.telephony.sip.message import SipMessage, host_port, uri_of, user_of
from earmark.telephony.sip.recording import METADATA, Parties, is_recording, parse_metadata
from earmark.telephony.sip.rtcp import FIRST_REPORT_SECONDS, seconds_to_next_report
from earmark.telephony.sip.sdp import SDP, parse_sdp
from earmark.telephony.sip.transactions import Flow, Transactions

log = logging.getLogger(__name__)

_PREFIX = "x-earmark-"
_ROUTING, _NEVER = {*NAMED_PARAMETERS} - {"label"}, {"default_route"}
"""The parameters that a header may set only if it is trusted, and those that it never may."""
_REFUSALS = {"full": 503, "taken": 482, "bad-id": 400}
_DECIDING_SECONDS = 35
"""After the audio has ended."""


class SipCall:
    """It is the dialog's party, and the call's connection."""

    def __init__(
        self,
        admission: CallAdmission,
        transactions: Transactions,
        invite: SipMessage,
        flow: Flow,
        settings: SipSettings,
        login: Callable[[str], Login | None],
    ) -> None:
        self._admission, self._settings, self._ports = admission, settings, RtpPorts(admission.settings)
        self._media = (RecordedMedia if is_recording(invite) else SipMedia)(flow.local[0], self._ports.open)
        self._parties, self._faults = Parties(), list[tuple[str, str]]()
        self._peer, self._was_held, self._is_transferring = flow.peer[0], False, False
        self._feed: Feed | None = None
        self._is_decided, self._has_ended = asyncio.Event(), asyncio.Event()
        self.dialog = Dialog(transactions, invite, flow, self, login)

    async def run(self) -> None:
        self._admission.track_this_task()
        reporting = asyncio.create_task(self._report())
        try:
            await self._carry()
        except StreamRefusedError as refusal:
            log.warning("a call over %s was refused: %s", self._media.source, refusal)
            self.dialog.decline(_REFUSALS[refusal.why])
        except Exception:  # It must not take other calls with it.
            log.exception("a SIP call failed")
            self.dialog.decline(500)
        finally:
            reporting.cancel()
            self.dialog.hang_up()
            self._ports.close()

    async def _report(self) -> None:
        await asyncio.sleep(FIRST_REPORT_SECONDS)
        while True:
            for report, path in self._media.reports():
                self._send(report, path)
            await asyncio.sleep(seconds_to_next_report())

    async def _carry(self) -> None:
        invite, media = self.dialog.invite, self._media
        try:
            with self._admission.refusals.noting(None):
                description = self.describe(invite)
        except ValueError as error:
            log.warning("a call over %s was refused: its offer has %s", media.source, error)
            metrics.CALL_FAULTS.labels("unknown-codec").inc()
            self.dialog.decline(488)
            return
        media.legs = (*Leg,) if len(media.streams) > 1 else media.legs
        parameters = self._parameters(invite)
        name = parameters.pop("stream", "") or printable(invite.get("Call-ID")).replace("/", "_")[:119]
        dialled = user_of(uri_of(invite.get("From"))), user_of(invite.uri)
        numbers = dict(zip(("caller", "called"), dialled if media.transfers else self._parties, strict=False))
        call = Call(self._admission, media, self)
        call.on_decision = self._transfer
        await call.open(Open(name, parameters, media.legs, PLAYBACK_RATE if media.transfers else None, numbers))
        self._feed = call.first_leg
        settings, _ = self._admission.line_settings(self._feed.spec)
        self._attendant = settings.attendant
        self._default_route = settings.decision.default_route
        self._follow_media()
        is_early = media.transfers and self._attendant.method == "redirect" and bool(invite.part(SDP))
        self.dialog.answer(description, is_early=is_early)
        await call.run()
        if media.transfers and not self._has_ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_decided.wait(), _DECIDING_SECONDS)
        if not (media.transfers and self._is_decided.is_set()):
            self.dialog.hang_up()
        while not self._has_ended.is_set():  # A switch may drop a call whose audio stops during its transfer.
            await self.send(media.play(None) or "")
            await asyncio.sleep(FRAME_SECONDS)
        if self._is_transferring:
            metrics.TRANSFERS.labels("ended").inc()

    def describe(self, request: SipMessage) -> bytes:
        media, offer = self._media, request.part(SDP)
        description = media.answer(parse_sdp(offer)) if offer else media.offer() if request.method == "INVITE" else b""
        if isinstance(media, RecordedMedia):
            try:
                if metadata := request.part(METADATA):
                    self._parties = self._parties.updated(parse_metadata(metadata))
            except ValueError as error:
                self._faults.append(("bad-message", f"the recording's metadata was skipped: {error}"))
            media.assign_legs([label] if (label := self._settings.caller_label) else self._parties.labels)
        self._follow_media()
        return description

    def take_answer(self, message: SipMessage) -> None:
        self._media.agree(parse_sdp(message.part(SDP)))
        self._follow_media()

    def press(self, key: str) -> None:
        if self._feed and self._media.is_new_press(key):
            self._feed.press(key)

    def end(self) -> None:
        self._ports.end(self._accepts)
        self._has_ended.set()

    async def receive(self) -> Datagram | None:
        return await self._ports.receive()

    async def send(self, message: Message) -> None:
        if isinstance(message, bytes) and (stream := self._media.caller) and (path := stream.path):
            self._send(message, path)

    def _send(self, data: bytes, path: Path) -> None:
        """Only ever to an allowed peer, whatever the session description says."""
        host, port = path.described
        target = path.latched or (host if self._admits(host) else self.dialog.flow.peer[0], port)
        self._ports.send(data, path.port, target)

    def _parameters(self, invite: SipMessage) -> dict[str, str]:
        named = ((name.lower(), value) for name, value in invite.headers)
        own = {name.removeprefix(_PREFIX).replace("-", "_"): value for name, value in named if name.startswith(_PREFIX)}
        # A switch may pass a caller's headers on, and these would let them choose where they are sent.
        is_trusted = self._settings.trust_headers
        if barred := [name for name in own if name.removeprefix("decision.") in (_NEVER if is_trusted else _ROUTING)]:
            rule = "no header may set default_route" if is_trusted else "see sip.trust_headers"
            self._faults.append(("bad-parameter", f"the call goes on without {', '.join(barred[:3])}: {rule}"))
        return {name: own[name] for name in own if name not in barred}

    def _follow_media(self) -> None:
        self._ports.listen(self._accepts)
        if self._feed and not self._feed.is_closing:
            if self._media.is_held != self._was_held:
                self._was_held = self._media.is_held
                self._feed.pause(is_paused=self._was_held)
                self.dialog.watch(self._admission.settings.idle_seconds if self._was_held else None)
            while self._faults:
                self._feed.report(*self._faults.pop(), once=True)

    def _transfer(self, decision: Decision) -> None:
        if self._is_decided.is_set() or self._has_ended.is_set() or not self._media.transfers:
            return
        self._is_decided.set()
        route, dialog = decision.route or self._default_route, self.dialog
        pattern = self._attendant.transfer or f"sip:{{route}}@{host_port(dialog.flow.peer[0])}"
        targets = [
            *dict.fromkeys(pattern.replace("{route}", quote(name, "+*")) for name in (route, self._default_route))
        ]
        header = "X-Earmark-Route", route
        dialog.farewell, self._is_transferring = [header], True

        def conclude(target: str | None) -> None:
            outcome = "routed" if target == targets[0] else "default" if target else "failed"
            metrics.TRANSFERS.labels(outcome).inc()
            self._is_transferring = False
            if outcome != "routed":
                log.warning("%s: the caller did not reach the route %r; outcome: %s", decision.stream, route, outcome)
            dialog.hang_up()

        if dialog.state is State.EARLY:
            dialog.decline(302, [("Contact", f"<{targets[0]}>"), header])
        if self._attendant.method == "bye" or dialog.state is State.ENDED:
            conclude(targets[0])
        else:
            dialog.refer(targets, conclude, partial(_warn_of_refusal, decision.stream))

    def _accepts(self, datagram: Datagram) -> bool:
        if (host := datagram.source[0]) != self._peer and not self._admits(host):
            self._faults = [("second-sender", "RTP from an address outside calls.allowed_peers is dropped")]
            self._follow_media()
        elif datagram.port % 2:
            self._media.receive_rtcp(datagram)
        elif not (self._feed and self._feed.is_closing):
            self._peer = host
            self.dialog.notice_media()
            return True
        return False

    def _admits(self, host: str) -> bool:
        with suppress(ValueError):
            return self._admission.admits(str(ip_address(host)))
        return False


def _warn_of_refusal(stream: str, target: str, code: int) -> None:
    log.warning("%s: the transfer to %s failed with %d", stream, target, code)
