"""A real SMTP server on loopback, which keeps what it is sent."""

import asyncio
import threading
from collections import defaultdict
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.postgres import free_port


class MailServer:
    def __init__(self, **options):
        self.mails = []
        self.by_subject = defaultdict(list)  # A mail parses a header each time that it is read.
        self.envelopes = []
        self.refused = set()
        self.drops_link_after_data = False
        self.seconds_to_confirm = 0
        self.may_confirm = threading.Event()
        self.may_confirm.set()
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail.test", ready_timeout=30, **options
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        mail = message_from_bytes(envelope.content, policy=policy.default)
        self.by_subject[mail["Subject"]].append(mail)
        self.mails.append(mail)
        if self.drops_link_after_data:
            server.transport.abort()
        await asyncio.sleep(self.seconds_to_confirm)
        while not self.may_confirm.is_set():
            await asyncio.sleep(0.02)
        return "250 OK"
