"""A real SMTP server on loopback, which keeps what it is sent."""

import asyncio
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.postgres import free_port


class MailServer:
    def __init__(self, **options):
        self.mails = []
        self.envelopes = []
        self.refused = set()
        self.drops_link_after_data = False
        self.seconds_to_confirm = 0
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
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        if self.drops_link_after_data:
            server.transport.abort()
        await asyncio.sleep(self.seconds_to_confirm)
        return "250 OK"
