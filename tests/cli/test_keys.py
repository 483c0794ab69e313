import stat
import tomllib

import pytest
from zmq.auth import load_certificate

from tests.support import zeromq
from tests.support.daemon import Daemon, listen, run


def test_curve_admits_the_listed_clients_only(classifier, tmp_path):
    def client(name):
        server, (public, secret) = load_certificate(folder / "server.key")[0], load_certificate(folder / name)
        return zeromq.subscriber(daemon, "", curve_serverkey=server, curve_publickey=public, curve_secretkey=secret)

    folder = tmp_path / "keys"
    first = tomllib.loads(run("keys", folder, "router", "retired", cwd=tmp_path)[1])["zeromq"]
    (folder / "retired.key").unlink()
    config = run("keys", folder, "router", cwd=tmp_path)[1]
    assert tomllib.loads(config)["zeromq"] == first | {"client_keys": first["client_keys"][1:]}
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}

    with (
        Daemon(config=config) as daemon,
        client("retired.key_secret") as unlisted,
        zeromq.subscriber(daemon, "") as keyless,
        client("router.key_secret") as admitted,
    ):
        zeromq.await_subscription(daemon, admitted)
        assert listen(daemon, [])[0] == zeromq.receive(admitted)
        assert not unlisted.poll(200)
        assert not keyless.poll(200)


@pytest.mark.parametrize("name", ["../up", "Server"])
def test_a_clients_name_cannot_reach_another_file(tmp_path, name):
    status, _, errors = run("keys", "keys", name, cwd=tmp_path)
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert "a client's name" in errors
