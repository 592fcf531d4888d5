import gc
import itertools
import os
import shutil
from pathlib import Path

import certifi
import pytest

from tests.support.command import run_command
from tests.support.modes import MODES
from tests.support.postgres import Postgres, find_programs
from tests.support.serving import Scripts
from tests.support.smtp import MailServer
from thinkact import open_journal

ROOT = Path(__file__).parent.parent
SHARED_DATA = Path(os.environ.get("THINKACT_TEST_DATA") or ROOT.parent / "shared" / "data")

_OWN_CERTIFICATES = os.environ.get("SSL_CERT_FILE")
# They run first, so that no worker is left alone with one of them at the end.
_LONGEST = (
    "tests/server/test_team_day.py",
    "tests/test_install.py",
    "tests/tool_calls/test_kill",
    "tests/workers/",
)
_numbers = itertools.count()


def pytest_configure():
    # By default the collector runs after every 700 new objects.
    gc.set_threshold(50_000)
    # The fork server must find `tests`, whichever folder it is started in.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT)]))
    # Its threads spin for a while in each process that imports NumPy.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))


def pytest_collection_finish():
    # The imported libraries are most of the heap, and the collector need not walk them again.
    gc.freeze()


@pytest.fixture
def tmp_path(tmp_path_factory):
    """pytest's own lists the folders of all earlier tests to find a free name."""
    return tmp_path_factory.mktemp(f"test-{next(_numbers)}", numbered=False)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test sees the settings, keys or journal of the person who runs it."""
    for name in list(os.environ):
        is_setting = name.startswith(("THINKACT_", "OPENAI_", "ANTHROPIC_", "GIGACHAT_", "OTEL_"))
        if is_setting and name != "THINKACT_MODELS":
            monkeypatch.delenv(name)
    monkeypatch.setenv("THINKACT_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session", autouse=True)
def few_certificates(tmp_path_factory):
    """Every HTTP client reads the trusted certificates, which takes longer than most tests."""
    end = "-----END CERTIFICATE-----\n"
    path = tmp_path_factory.mktemp("tls") / "one.pem"
    path.write_text(Path(certifi.where()).read_text(encoding="utf-8").partition(end)[0] + end)
    os.environ["SSL_CERT_FILE"] = str(path)


@pytest.fixture(scope="module", autouse=True)
def all_certificates_for_downloads(request, few_certificates):
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("downloads"):
            patch.delenv("SSL_CERT_FILE")
            if _OWN_CERTIFICATES:
                patch.setenv("SSL_CERT_FILE", _OWN_CERTIFICATES)
        yield


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        # In CI a missing server must not pass for green.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(scope="session")
def empty_journal(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "journal.db"
    open_journal(path).close()
    return path


@pytest.fixture(scope="session")
def empty_postgres_journal(postgres):
    url = postgres.new_database()
    open_journal(url).close()
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def journal_location(request, tmp_path):
    """An empty journal. It is a copy, which is quicker than running the migrations."""
    if request.param == "sqlite":
        return str(shutil.copy(request.getfixturevalue("empty_journal"), tmp_path))
    template = request.getfixturevalue("empty_postgres_journal")
    return request.getfixturevalue("postgres").new_database(copy_of=template)


@pytest.fixture(params=["sqlite", "postgres"])
def unused_location(request, tmp_path):
    """A place for a journal, where there is none yet."""
    if request.param == "sqlite":
        return str(tmp_path / "journal.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def model():
    with Scripts() as scripts:
        yield scripts


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test data is absent; set THINKACT_TEST_DATA to its folder")
    return SHARED_DATA


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def thinkact(tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return run_command
