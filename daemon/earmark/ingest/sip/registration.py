"""Keeps Earmark registered as an extension of a switch."""

import asyncio
import socket
from contextlib import suppress
from itertools import count
from typing import NoReturn

from earmark.common.backoff import Backoff
from earmark.common.tasks import race
from earmark.ingest.admission import CallAdmission
from earmark.ingest.sip.settings import Account
from earmark.ingest.sip.transport import Destination, Transport
from earmark.monitoring.health import Condition, Health
from earmark.telephony.sip.digest import MOST_ATTEMPTS, Login
from earmark.telephony.sip.message import SipMessage, host_port, new_token, number_in, parameters_of, uri_of
from earmark.telephony.sip.transactions import PORTS, T1, Flow

_WANTED_SECONDS, _KEEP_ALIVE_SECONDS = 120, 25
"""The second is less than a NAT remembers a UDP port."""
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2, 120


class Registration:
    def __init__(
        self,
        account: Account,
        transport: Transport,
        admission: CallAdmission,
        health: Health,
    ) -> None:
        self.account, self._transport = account, transport
        self.login = Login(account.login or account.user, account.password.get_secret_value())
        self._admission, self._health = admission, health
        self._domain = host_port(*account.address[1:])
        self._name = f"{account.user}@{self._domain}"
        self._call_id, self._tag, self._cseqs = new_token() + new_token(), new_token(), count(1)
        self._backoff = Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)
        self.is_leaving = asyncio.Event()

    def is_server(self, address: str) -> bool:
        return address in self._admission.servers.get(self, ())

    async def keep(self) -> NoReturn:
        self._health.set(f"sip:{self._name}", Condition(state="starting", message=f"registering as {self._name}"))
        while not self.is_leaving.is_set():
            try:
                await self._connect_and_register()
            except (OSError, ValueError) as error:
                cause = f"cannot register as {self._name}: {str(error) or 'no answer'}"
                self._health.set(f"sip:{self._name}", Condition(state="failed", message=cause))
                await asyncio.sleep(self._backoff.next_wait())
        while True:
            await asyncio.Future()

    async def _connect_and_register(self) -> None:
        """Until we leave, or the connection closes."""
        loop, (name, host, port) = asyncio.get_running_loop(), self.account.address
        port = port or PORTS[name]
        found = await loop.getaddrinfo(host, port, family=self._transport.family, type=socket.SOCK_DGRAM)
        self._admission.servers[self] = {str(address[0]) for *_, address in found}
        peer = str(found[0][-1][0]), port
        if name == "UDP":
            await self._stay_registered(self._transport.udp_flow(peer), asyncio.Event())
            return
        server = self._transport.servers[name, peer[0]] = Destination(name, peer, host, self.account.authority)
        connection = await asyncio.shield(self._transport.connect(server))
        try:
            await self._stay_registered(connection.flow, connection.is_lost)
        except TimeoutError:  # A NAT may have forgotten the connection, and neither end has been told.
            connection.abort()
            raise

    async def _stay_registered(self, flow: Flow, is_lost: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        while not self.is_leaving.is_set():
            due = loop.time() + max(1, await self._register(flow, _WANTED_SECONDS) / 2)
            self._health.set(f"sip:{self._name}", Condition(state="ok", message=f"registered as {self._name}"))
            self._backoff.reset()
            while (left := due - loop.time()) > 0 and not self.is_leaving.is_set():
                await race(self.is_leaving.wait(), is_lost.wait(), asyncio.sleep(min(left, _KEEP_ALIVE_SECONDS)))
                if is_lost.is_set() and not self.is_leaving.is_set():
                    await asyncio.sleep(T1)  # Or else a server that closes every connection would be flooded.
                    return
                flow.send(b"\r\n\r\n")
        with suppress(ConnectionError, TimeoutError):
            await self._register(flow, 0)

    async def _register(self, flow: Flow, seconds: int) -> int:
        """Returns the seconds that were granted."""
        uri, contact = f"sip:{self._domain}", flow.contact(self.account.user)
        credentials: dict[str, str] = {}
        for _ in range(MOST_ATTEMPTS):
            own = {"From": f"<sip:{self._name}>;tag={self._tag}", "To": f"<sip:{self._name}>", "Call-ID": self._call_id}
            own |= {"CSeq": f"{next(self._cseqs)} REGISTER", "Contact": contact, "Expires": str(seconds)} | credentials
            responses = asyncio.Queue[SipMessage]()
            self._transport.transactions.request("REGISTER", uri, own.items(), flow, responses.put_nowait)
            if (response := await responses.get()).code < 300:
                ours = [one for one in response.items("Contact") if uri_of(one).lower() == uri_of(contact).lower()]
                granted = [parameters_of(one).get("expires", "") for one in ours or response.items("Contact")[:1]]
                return next(filter(None, map(number_in, (*granted, response.get("Expires")))), seconds)
            if response.code == 423 and (least := number_in(response.get("Min-Expires")) or 0) > seconds > 0:
                seconds = least
            elif not self.login.answer(response, "REGISTER", uri, credentials):
                break
        if response.code == 408:
            raise TimeoutError
        if credentials and response.code in (401, 407):
            raise ConnectionError("the server has refused the user or the password")
        raise ConnectionError(f"the server has answered {response.code}")
