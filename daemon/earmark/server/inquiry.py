"""A router's question about a call: which stream of that id is meant, and the wait for its decision."""

import time

from earmark.errors import ClusterError
from earmark.events import Decision
from earmark.server.hub import StreamState
from earmark.server.services import Services

OPENING_SECONDS = 2
"""A switch may ask just before its media has connected."""
_CHECK_SECONDS = 1


class Inquiry:
    def __init__(self, services: Services, stream: str, *, is_new: bool) -> None:
        """With `is_new`, a stream that is over by now is an earlier call's."""
        self._services, self._stream, self._is_new = services, stream, is_new
        self._earlier: StreamState | None = None

    @property
    def state(self) -> StreamState | None:
        state = self._services.hub.state(self._stream)
        return state if state and state is not self._earlier and not state.is_superseded else None

    @property
    def route(self) -> str:
        """Without a decision, the default."""
        services = self._services
        if (decision := self._decision()) and decision.route:
            return decision.route
        if self.state and (own := services.runner.stream(self._stream)):
            return own.settings.decision.default_route
        expected = services.switchboard.details_of(self._stream).decision
        return services.settings.decision.model_copy(update=expected).default_route

    async def wait(self, seconds: float, seconds_to_open: float) -> Decision | None:
        """Raises `ClusterError` if it cannot tell, and `StreamRefusedError` if the call can find no room."""
        services, began, is_first = self._services, time.monotonic(), True
        while True:
            doubt = await self._catch_up()
            if is_first and self._is_new and (state := self.state):
                own = services.runner.stream(self._stream)
                if state.end or (own and own.is_closing):
                    self._earlier = state
                    doubt = await self._catch_up()
            is_first, waited = False, time.monotonic() - began
            if doubt and (self.state or waited >= min(seconds, seconds_to_open, OPENING_SECONDS)):
                raise doubt
            if not (self.state or doubt or waited >= _CHECK_SECONDS or services.cluster.has_room()):
                services.runner.check_room()
            left = (seconds if self.state else min(seconds, seconds_to_open)) - waited
            if self._decision() or left <= 0 or services.hub.is_closed:
                return self._decision()
            await services.hub.wait_for(self._stream, "decision", min(left, _CHECK_SECONDS), until=self._decision)
            if decision := self._decision():
                return decision

    def _decision(self) -> Decision | None:
        return state.decision if (state := self.state) else None

    async def _catch_up(self) -> ClusterError | None:
        try:
            await self._services.cluster.catch_up(self._stream, is_known=self.state is not None)
        except ClusterError as error:
            return error
        return None
