import os
import socket

import pytest
import trustme

from tests.tools.network import Network


@pytest.fixture
def no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def network(monkeypatch, no_proxy):
    made = Network()
    monkeypatch.setattr(socket, "getaddrinfo", made.resolve)
    monkeypatch.setattr(socket.socket, "connect", lambda client, to: made.dial(client, to))
    yield made
    made.close()


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """A certificate authority that this process trusts."""
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return made


@pytest.fixture
def waits(monkeypatch):
    """The seconds that a web service has paused for. They pass at once; add one to move time on."""
    from thinkact.tools.web import service

    passed = []
    monkeypatch.setattr(service, "sleep", passed.append)
    monkeypatch.setattr(service, "monotonic", lambda: sum(passed))
    return passed
