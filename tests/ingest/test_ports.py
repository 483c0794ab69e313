"""The pairs of ports that SIP calls are given."""

import socket
from contextlib import ExitStack

import pytest

from earmark.errors import StreamRefusedError
from earmark.ingest.ports import bind_ports
from earmark.ingest.settings import CallSettings


def test_a_pair_is_whole_and_within_the_range_or_else_nothing_is_kept():
    with ExitStack() as stack:
        rtp, rtcp = map(stack.enter_context, bind_ports(CallSettings(), None, with_rtcp=True))
        port = rtp.getsockname()[1]
        assert (port % 2, rtcp.getsockname()[1]) == (0, port + 1)
        for freed, highest in ((rtp, port + 1), (rtcp, port)):
            freed.close()
            with pytest.raises(StreamRefusedError, match="every port"):
                bind_ports(CallSettings(rtp_ports=(port, highest)), None, with_rtcp=True)
        stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
