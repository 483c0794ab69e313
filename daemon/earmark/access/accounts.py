"""Whether a request comes from the daemon's own account, which the system tells by the socket at its other end."""

import os
import socket
import struct
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from sys import platform

from starlette.requests import HTTPConnection

_PROXY_HEADERS = ("x-forwarded-for", "forwarded", "x-real-ip", "via")
"""A proxy speaks for somebody else. And given the first, uvicorn takes the client's address from it."""

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _ANY = 4, 20, 1, 0xFFFFFFFF
_REQUEST = struct.Struct("=IHH8x BB2xI 2s2s16s16s4xII")
_REPLY = struct.Struct("=4xH10x 6x2s56xII")
"""A header and `inet_diag_req_v2`, and a header and `inet_diag_msg`. See sock_diag(7)."""


def is_from_own_account(request: HTTPConnection) -> bool:
    """This blocks."""
    peer, server = request.scope.get("client"), request.scope.get("server")
    is_proxied = any(header in request.headers for header in _PROXY_HEADERS)
    return bool(peer and server and not is_proxied and is_own_socket(peer, server))


def is_own_socket(peer: tuple[str, int], server: tuple[str, int]) -> bool:
    """Whether our account has the TCP socket open that is connected from `peer` to `server`."""
    return _owner(peer, server) == os.geteuid() if platform == "linux" else _is_in_own_process(peer, server)


def _owner(peer: tuple[str, int], server: tuple[str, int]) -> int | None:
    """One lookup, where /proc/net/tcp would list every socket. The kernel finds mapped addresses as IPv4."""
    (source, source_port), (target, target_port) = _unmapped(peer), _unmapped(server)
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    ports = source_port.to_bytes(2), target_port.to_bytes(2)
    header, wanted = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST), (family, socket.IPPROTO_TCP, _ANY)
    with suppress(OSError, struct.error), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
        link.send(_REQUEST.pack(*header, *wanted, *ports, source.packed, target.packed, _ANY, _ANY))
        kind, connected_to, uid, inode = _REPLY.unpack_from(link.recv(4096))
        # For want of a connection it names any listener on that port. A closed socket has no inode, and root's uid.
        if kind == _SOCK_DIAG_BY_FAMILY and connected_to == ports[1] and inode:
            return uid
    return None


def _is_in_own_process(peer: tuple[str, int], server: tuple[str, int]) -> bool:
    """macOS and Windows tell only which sockets a process has."""
    import psutil

    account, wanted = psutil.Process().username(), (_unmapped(peer), _unmapped(server))
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp") if process.username() == account else []
            if any(one.raddr and (_unmapped(one.laddr), _unmapped(one.raddr)) == wanted for one in sockets):
                return True
    return False


def _unmapped(end: tuple[str, int]) -> tuple[IPv4Address | IPv6Address, int]:
    address = ip_address(end[0])
    return (address.ipv4_mapped or address if isinstance(address, IPv6Address) else address), end[1]
