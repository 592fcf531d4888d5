"""Sending mail through SMTP, or leaving it as .eml files in an outbox."""

import os
import re
import uuid
from collections.abc import Collection
from datetime import datetime
from email.message import EmailMessage
from email.utils import getaddresses
from pathlib import Path
from typing import Annotated, Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import BeforeValidator, Field, WithJsonSchema

from thinkact.errors import SetupError
from thinkact.resources import works_on
from thinkact.tool_calls.declaration import tool, uses_files
from thinkact.tool_calls.edit_check import EditCheck
from thinkact.tools.artifacts import MailArtifact
from thinkact.tools.mail_message import attach, compose
from thinkact.tools.smtp import SOCKET_SECONDS, SmtpServer
from thinkact.tools.workdir import Workdir

DEFAULT_SENDER = "thinkact@localhost"
_MAX_RECIPIENTS = 50
# LangChain drops a field's json_schema_extra, and keeps this.
_EMAIL = WithJsonSchema({"type": "string", "format": "email"})
# No "=?": in a header it would open an encoded word, which can hold anything.
_ADDRESS = re.compile(r"(?!.*=\?)[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})*")


def _as_line(value: Any) -> Any:
    is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return ", ".join(value) if is_list else "" if value is None else value


def _as_list(value: Any) -> Any:
    return [] if value in (None, "") else [value] if isinstance(value, str) else value


_Addresses = Annotated[str, BeforeValidator(_as_line), _EMAIL]
_To = Annotated[_Addresses, Field(description="The address.")]
_Cc = Annotated[_Addresses, Field(description="Who gets a copy, if anyone.")]
_Subject = Annotated[str, "The subject line."]
_Body = Annotated[str, "The message, in plain text."]
_Attachments = Annotated[
    list[str], BeforeValidator(_as_list), Field(description="The names of files to attach.")
]
Result = tuple[str, MailArtifact]


def email_tool(
    *,
    smtp: str | None = None,
    outbox: str | os.PathLike[str] | None = None,
    sender: str | None = None,
    password: str | None = None,
    allowed: Collection[str] = (),
    workdir: str | os.PathLike[str] | None = None,
) -> BaseTool:
    """`send_email`, through `smtp` (smtp:// or smtps://[USER[:PASSWORD]@]HOST[:PORT]) or `outbox`.

    `allowed` limits the recipients to these addresses and "@domain"s. With a `workdir`, a mail
    can attach files from that folder.
    """
    if bool(smtp) == bool(outbox):
        raise SetupError("Mail goes either to an SMTP server or to an outbox folder. Give one.")
    transport = SmtpServer.from_url(smtp, password) if smtp else _Outbox(Path(outbox or "."))
    login = transport.user if isinstance(transport, SmtpServer) and "@" in transport.user else ""
    author = (sender or login or DEFAULT_SENDER).strip()
    try:
        [envelope_sender] = _parse_addresses(author)
    except (ToolException, ValueError):
        raise SetupError(f"The sender {author!r} is not one email address.") from None
    allowlist = parse_allowlist([allowed] if isinstance(allowed, str) else allowed)

    work = Workdir(workdir) if workdir else None

    def send(to: _To, subject: _Subject, body: _Body, cc: _Cc = "") -> Result:
        """Send an email."""
        return send_with_files(to, subject, body, cc)

    def send_with_files(
        to: _To,
        subject: _Subject,
        body: _Body,
        cc: _Cc = "",
        attachments: _Attachments = [],  # noqa: B006
    ) -> Result:
        """Send an email."""
        direct, copied = _recipients(to, cc, allowlist)
        recipients = [*direct, *copied]
        message = compose(author, envelope_sender, direct, copied, subject, body)
        files = work.read_attachments(attachments) if work else []
        for file, data in files:
            attach(message, file["path"], data)
        refused = transport.deliver(message, envelope_sender, recipients)
        artifact = MailArtifact(
            kind="thinkact.mail",
            sent_to=[address for address in recipients if address not in refused],
            refused=refused,
            message_id=str(message["Message-ID"]),
        )
        if files:
            artifact["attachments"] = [
                {"path": file["path"], "bytes": file["bytes"], "sha256": file["sha256"]}
                for file, _ in files
            ]
        return _report(artifact), artifact

    def check_recipients(edit: dict[str, Any]) -> None:
        _recipients(_as_line(edit["to"]), _as_line(edit.get("cc")), allowlist)

    send_email = tool(
        "send_email",
        effect="write",
        destinations=["to", "cc"],
        timeout=10 * SOCKET_SECONDS,
        response_format="content_and_artifact",
    )(send_with_files if work else send)
    details = {"omitted_if_empty": ["cc", "attachments"], "only_sends": True}
    send_email.metadata = {**(send_email.metadata or {}), **details}
    works_on(EditCheck(check_recipients))(send_email)
    return uses_files(work, attaches="attachments")(send_email) if work else send_email


def _recipients(to: str, cc: str, allowlist: set[str]) -> tuple[list[str], list[str]]:
    """The addresses of the To and Cc headers, each of them once."""
    direct = _parse_addresses(to)
    copied = _parse_addresses(cc) if cc.strip() else []
    copied = [address for address in copied if address not in direct]
    if len(direct) + len(copied) > _MAX_RECIPIENTS:
        raise ToolException(f"nothing was sent: a mail has at most {_MAX_RECIPIENTS} recipients.")
    if allowlist and not all(is_allowed(address, allowlist) for address in (*direct, *copied)):
        listed = ", ".join(sorted(allowlist))
        raise ToolException(f"nothing was sent: mail may go only to {listed}.")
    return direct, copied


def _report(mail: MailArtifact) -> str:
    text = f"Sent to {', '.join(mail['sent_to'])}."
    if attachments := mail.get("attachments"):
        text += f" Attached: {', '.join(file['path'] for file in attachments)}."
    refusals = (f" Not sent to {address}: {why}." for address, why in mail["refused"].items())
    return text + "".join(refusals)


def is_allowed(address: str, allowlist: set[str]) -> bool:
    """Whether an address, or a whole "@domain", is within the list."""
    address = address.casefold()
    # Some relays pass user%elsewhere@domain and elsewhere!user@domain on to elsewhere.
    domain = "" if re.search("[%!]", address) else address[address.index("@") :]
    return bool(allowlist & {address, domain})


def parse_allowlist(allowed: Collection[str]) -> set[str]:
    allowlist = set()
    for entry in (part.strip() for listed in allowed for part in listed.split(",")):
        dummy_user = "user" if entry.startswith("@") else ""
        try:
            [address] = _parse_addresses(dummy_user + entry)
        except (ToolException, ValueError):
            message = f"The allowed recipient {entry!r} is neither an address nor an @domain."
            raise SetupError(message) from None
        allowlist.add(address.removeprefix(dummy_user).casefold())
    return allowlist


def _parse_addresses(text: str) -> list[str]:
    if len(text.strip().splitlines()) > 1 or len(text) > 100 * _MAX_RECIPIENTS:
        raise ToolException("nothing was sent: put the addresses on one line, with commas between.")
    parsed = [address for _, address in getaddresses([re.sub("[;，；]", ",", text).strip(", ")])]
    # The parser makes the best of anything, so check that it found each address whole.
    if len(parsed) != len(re.sub(r'"[^"]*"', "", text).split("@")) - 1 or not all(
        _ADDRESS.fullmatch(address) and address in text for address in parsed or [""]
    ):
        raise ToolException(f"nothing was sent: {text[:200]!r} is not a list of email addresses.")
    parts = (address.rpartition("@") for address in parsed)
    try:
        encoded = [f"{user}@{host.encode('idna').decode()}" for user, _, host in parts]
    except UnicodeError:
        raise ToolException(f"nothing was sent: {text[:200]!r} has an invalid domain.") from None
    return list(dict.fromkeys(encoded))


class _Outbox:
    def __init__(self, folder: Path) -> None:
        try:
            folder.expanduser().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot make the outbox {folder}: {error.strerror}.") from error
        self.folder = folder.expanduser().resolve()

    def deliver(self, message: EmailMessage, sender: str, recipients: list[str]) -> dict[str, str]:
        path = self.folder / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}.eml"
        draft = path.with_name(f".{path.stem}.partial")
        draft.write_bytes(message.as_bytes(policy=message.policy.clone(linesep=os.linesep)))
        draft.replace(path)
        return {}
