"""Handing a mail to an SMTP server, and saying whether it went and why not."""

import re
import smtplib
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email import policy
from email.message import EmailMessage
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from langchain_core.tools import ToolException

from thinkact.errors import OutcomeUnknown, SetupError
from thinkact.text import one_line

SOCKET_SECONDS = 30
_MAX_REPLY_CHARS = 500
_BYTES_PER_SEND = 1 << 16


class _Client(smtplib.SMTP):
    """Keeps the last reply, since a server that refuses may hang up before the next command."""

    last_reply: tuple[int, bytes] = (0, b"")

    def getreply(self) -> tuple[int, bytes]:
        self.last_reply = super().getreply()
        return self.last_reply

    def send(self, s: Any) -> None:
        """Send in parts, since the socket's timeout would otherwise cover a whole large mail."""
        for start in range(0, len(s), _BYTES_PER_SEND):
            super().send(s[start : start + _BYTES_PER_SEND])


class _TlsClient(_Client, smtplib.SMTP_SSL):
    pass


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    implicit_tls: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def from_url(cls, url: str, password: str | None) -> "SmtpServer":
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("smtp", "smtps") or not parts.hostname:
                raise ValueError
            # These would be the rest of a password that was not escaped.
            if parts.path.strip("/") or re.search(r"[\s?#]", url):
                raise ValueError
            port = parts.port or (465 if parts.scheme == "smtps" else 587 if parts.username else 25)
        except ValueError:
            raise SetupError(
                "The SMTP URL is malformed. Write it as smtp://USER:PASSWORD@HOST:PORT, or with "
                "smtps:// for TLS from the start. Put a password with / ? # or spaces in "
                "THINKACT_SMTP_PASSWORD."
            ) from None
        user, secret = unquote(parts.username or ""), password or unquote(parts.password or "")
        if user and not secret:
            raise SetupError("The SMTP login has no password. Set THINKACT_SMTP_PASSWORD.")
        return cls(parts.hostname, port, parts.scheme == "smtps" or port == 465, user, secret)

    def deliver(self, message: EmailMessage, sender: str, recipients: list[str]) -> dict[str, str]:
        """Send the mail. Return the recipients that were refused, each with the server's reply."""
        data = message.as_bytes()
        options = ["SMTPUTF8", "BODY=8BITMIME"] if message.policy is policy.SMTPUTF8 else []
        try:
            with self.connect() as smtp:
                if smtp.has_extn("size"):  # A server that takes less then says so at once.
                    options.append(f"SIZE={len(data)}")
                refused = _send_envelope(smtp, sender, recipients, options)
                _send_data(smtp, data)
        except (OSError, UnicodeError) as error:
            raise ToolException(f"nothing was sent: {self.explain(error)}.") from None
        return refused

    @contextmanager
    def connect(self) -> Iterator[smtplib.SMTP]:
        """Connect, start TLS if it is offered, and log in."""
        client: Callable[..., _Client] = _Client
        if self.implicit_tls:
            client = partial(_TlsClient, context=ssl.create_default_context())
        # Without a name for this machine, smtplib would look one up in the DNS.
        smtp = client(self.host, self.port, socket.gethostname(), timeout=SOCKET_SECONDS)
        try:
            smtp.ehlo_or_helo_if_needed()
            if not self.implicit_tls and smtp.has_extn("starttls"):
                smtp.starttls(context=ssl.create_default_context())
                smtp.ehlo()
            if self.user and not isinstance(smtp.sock, ssl.SSLSocket):
                raise smtplib.SMTPException(
                    "it offers no TLS, and a password never goes in the clear"
                )
            if self.user:
                smtp.login(self.user, self.password)
            yield smtp
        except smtplib.SMTPServerDisconnected:
            if smtp.last_reply[0] >= 400:
                raise smtplib.SMTPResponseException(*smtp.last_reply) from None
            raise
        finally:
            # A failure here must not be taken for a mail that was not sent.
            with suppress(OSError), closing(smtp):
                smtp.quit()

    def explain(self, error: Exception) -> str:
        if isinstance(error, smtplib.SMTPResponseException):
            is_login = isinstance(error, smtplib.SMTPAuthenticationError)
            reply = _reply(error.smtp_code, self._without_password(error.smtp_error))
            refused = "refused the login" if is_login else "refused"
            return f"the mail server {self.host} {refused} with {reply}"
        if isinstance(error, UnicodeError):
            return "the SMTP user and password must be ASCII"
        return f"the mail server {self.host}:{self.port} failed ({one_line(str(error), 200)})"

    def _without_password(self, reply: bytes | str) -> bytes:
        """A server may quote the command that it refuses, and so the password, encoded or not."""
        reply = reply.encode() if isinstance(reply, str) else reply
        password = self.password.encode(errors="replace")
        auth_plain = b"\0".join((b"", self.user.encode(errors="replace"), password))
        for secret in (b64encode(auth_plain), b64encode(password), password) if password else ():
            reply = reply.replace(secret, b"***")
        return reply


def _send_envelope(
    smtp: smtplib.SMTP, sender: str, to: list[str], options: list[str]
) -> dict[str, str]:
    code, reply = smtp.mail(sender, options)
    if code == 552:
        raise ToolException(f"nothing was sent: the mail is too large ({_reply(code, reply)}).")
    if code != 250:
        raise ToolException(f"nothing was sent: the sender was refused with {_reply(code, reply)}.")
    refused = {}
    for address in to:
        code, reply = smtp.rcpt(address)
        if code not in (250, 251):
            refused[address] = _reply(code, reply)
    if len(refused) == len(to):
        reasons = "; ".join(f"{address} was refused with {why}" for address, why in refused.items())
        raise ToolException(f"nothing was sent: {reasons}.")
    return refused


def _send_data(smtp: smtplib.SMTP, data: bytes) -> None:
    """Send the mail itself. From here on, a lost connection may hide a delivery."""
    try:
        code, reply = smtp.data(data)
    except smtplib.SMTPDataError as error:
        code, reply = error.smtp_code, error.smtp_error  # type: ignore[assignment]
    except OSError as error:
        raise OutcomeUnknown(f"the link dropped while the mail was sent ({error})") from None
    if code >= 400:
        raise ToolException(f"nothing was sent: the server said {_reply(code, reply)}.")
    if code != 250:
        raise OutcomeUnknown(f"the server's answer was {_reply(code, reply)}")


def _reply(code: int, reply: bytes) -> str:
    return one_line(f"{code} {reply.decode(errors='replace')}", _MAX_REPLY_CHARS).rstrip(".")


def check_login(smtp: str, password: str | None) -> None:
    """Connect and log in as for a mail, and send none."""
    server = SmtpServer.from_url(smtp, password)
    try:
        with server.connect():
            pass
    except (OSError, UnicodeError) as error:
        hint = "Check --smtp and THINKACT_SMTP_PASSWORD."
        raise SetupError(f"No mail can go: {server.explain(error)}. {hint}") from None
