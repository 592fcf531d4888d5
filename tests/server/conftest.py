import uuid
from pathlib import Path

import pytest

from tests.support.serving import Hosted, Scripts
from tests.support.smtp import MailServer

CLIENTS = Path(__file__).parents[2] / "examples" / "clients.csv"


@pytest.fixture(scope="session")
def model():
    with Scripts() as scripts:
        yield scripts


@pytest.fixture(scope="session")
def mail_server():
    with MailServer() as server:
        yield server


@pytest.fixture
def mails(mail_server):
    mail_server.mails.clear()
    mail_server.drops_link_after_data = False
    return mail_server.mails


@pytest.fixture(scope="session")
def agent_flags(model, mail_server):
    return [*model.flags, "--smtp", mail_server.url, "--data", CLIENTS]


@pytest.fixture(scope="session")
def server(agent_flags):
    with Hosted("serve", *agent_flags) as hosted:
        yield hosted


@pytest.fixture(scope="session")
def shared_server(agent_flags):
    with Hosted("serve", *agent_flags, "--max-runs", 2, keys="one:key-1,One:key-2") as hosted:
        yield hosted


@pytest.fixture
def thread():
    return uuid.uuid4().hex
