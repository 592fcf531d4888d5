"""What a user installs, in a clean environment outside the checkout."""

import email
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.postgres import free_port
from tests.support.provider import Provider
from tests.support.serving import until
from thinkact.testing import call

pytestmark = pytest.mark.downloads

ROOT = Path(__file__).parent.parent
OWN_PACKAGES = Path(sysconfig.get_path("purelib"))
UV = shutil.which("uv", path=Path(sys.executable).parent) or "uv"


def run(*command, code=0, **options):
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert ran.returncode == code, ran.stderr
    return ran


def built_wheel(folder):
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of the working tree, which need not be committed, nor be a clone."""
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *step, cwd=folder)
    return f"git+{folder.as_uri()}"


class Environment:
    def __init__(self, folder):
        self.folder, self.command = folder, folder / "venv/bin/thinkact"
        own = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        self.place = {"cwd": folder, "env": own}
        run(UV, "venv", "--clear", "--python", sys.executable, folder / "venv")
        (folder / "clients.csv").write_text("name,balance\na,500\nb,1500\nc,2500\n")

    def install(self, requirement):
        pins = ("--constraint", ROOT / "constraints.txt")
        run(UV, "pip", "install", "--python", self.folder / "venv", *pins, requirement)
        self._borrow_bytecode()

    def _borrow_bytecode(self):
        """Compiling would take most of the test. Python ignores a file that is not its source's."""
        [packages] = self.folder.glob("venv/lib/*/site-packages")
        for folder in {source.parent for source in packages.rglob("*.py")}:
            compiled = OWN_PACKAGES / folder.relative_to(packages) / "__pycache__"
            if compiled.is_dir() and not (folder / "__pycache__").exists():
                shutil.copytree(compiled, folder / "__pycache__", copy_function=shutil.copyfile)

    def check_main_job(self):
        def mail(body):
            found = body["messages"][-1]["content"]
            return call("send_email", to="a@example.com", subject="Count", body=found)

        query = call("run_sql", query="SELECT count(*) AS n FROM clients WHERE balance > 1000")
        with Provider([query, mail, "Sent."]) as model:
            flags = ("--model", "m", "--base-url", model.url, "--data", "clients.csv", "--yes")
            ran = run(self.command, "run", "Mail it.", *flags, "--outbox", "out", **self.place)
        [sent] = (self.folder / "out").glob("*.eml")
        assert ran.stdout == "Sent.\n"
        assert "n = 2" in email.message_from_bytes(sent.read_bytes()).get_payload()
        sent.unlink()

    def check_page(self):
        port = str(free_port())
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

        def page():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/").raise_for_status().text

        with Provider() as model:
            flags = ("--model", "m", "--base-url", model.url, "--port", port)
            with subprocess.Popen([self.command, "serve", *flags], **self.place) as server:
                try:
                    html = until(page, 120)
                    files = re.findall(r'(?:href|src)="(/static/[^"]+)"', html)
                    assert "Mail it." in html
                    assert {client.get(each).status_code for each in files} == {200}
                finally:
                    server.kill()


@pytest.mark.timeout(500)
def test_a_wheel_and_a_git_url_each_run_the_main_job_and_serve_the_page(tmp_path):
    wheel, plain = built_wheel(tmp_path / "dist"), Environment(tmp_path)
    plain.install(wheel)
    plain.check_main_job()
    refusal = run(plain.command, "serve", code=2, **plain.place).stderr
    assert "pip install 'thinkact[server]'" in refusal
    plain.install("thinkact[server]")
    plain.check_page()

    cloned = Environment(tmp_path)
    cloned.install(f"thinkact[server] @ {git_url(tmp_path / 'repository')}")
    cloned.check_main_job()
    cloned.check_page()


def test_the_wheel_holds_the_package_and_nothing_else(tmp_path):
    names = set(zipfile.ZipFile(built_wheel(tmp_path)).namelist())
    package = {each for each in names if ".dist-info/" not in each}
    kinds = (".py", ".typed", ".html", ".css", ".js", ".svg", ".toml")
    source = (each for each in (ROOT / "src").rglob("*") if each.suffix in kinds)
    assert package == {each.relative_to(ROOT / "src").as_posix() for each in source}
    assert "thinkact/py.typed" in package


def test_each_lower_bound_is_the_version_that_the_tests_run_on():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    listed = [e for name in extras.keys() - {"dev", "benchmarks"} for e in extras[name]]
    pins = map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
    pinned = {(each.name, next(iter(each.specifier)).version) for each in pins}
    bounds = {
        (
            canonicalize_name(e.name),
            next((s.version for s in e.specifier if s.operator == ">="), ""),
        )
        for e in map(Requirement, project["dependencies"] + listed)
        if e.name != "thinkact"
    }
    assert bounds - pinned == set()
