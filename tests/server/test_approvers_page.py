from playwright.sync_api import expect

from tests.server.test_webhook import receiver  # noqa: F401
from tests.support.browser import open_signed_out
from tests.support.serving import Hosted, until
from tests.support.team import KEYS
from thinkact.testing import call

ANN, BOB = ({"Authorization": f"Bearer key-{user}"} for user in ("ann", "bob"))


def test_a_user_asks_and_an_approver_decides(agent_flags, model, mails, page, receiver, tmp_path):  # noqa: F811
    def sign_in(user, path):
        open_signed_out(page, server.url + path)
        page.locator("[name=key]").fill(f"key-{user}")
        page.keyboard.press("Enter")
        page.wait_for_url(server.url + path)

    (tmp_path / "sales.csv").write_text("total\n12\n")
    mail = call(
        "send_email", to="a@example.com", subject="Sales", body="Hi", attachments=["sales.csv"]
    )
    task = model.task("Mail the <b>sales</b> to a@example.com.", mail, "Sent.")
    flags = "--workdir", tmp_path, "--approver", "boss", "--webhook", receiver.url
    with Hosted("serve", *agent_flags, *flags, keys=KEYS) as server:
        for thread in ("kept", "dropped"):
            server.ask(thread, task, headers=ANN)
        until(lambda: len(receiver.posts) == 2)
        assert f"{server.url}/inbox".encode() in receiver.posts[0][0]

        sign_in("ann", "/threads/dropped")
        expect(page.get_by_text("Waiting for boss.")).to_be_visible()
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)
        page.get_by_role("button", name="Cancel the run").click()
        expect(page.get_by_text("ann withdrew")).to_be_visible()

        sign_in("boss", "/inbox")
        expect(page.locator(".count")).to_have_text("1")
        expect(page.locator(".request")).to_have_text(task)
        expect(page.locator(".sources")).to_contain_text("the user's message")
        attachment = server.url + page.get_by_role("link", name="sales.csv").get_attribute("href")
        assert page.request.get(attachment).text() == "total\n12\n"
        assert server.http.get(attachment, headers=BOB).status_code == 403
        page.get_by_role("button", name="Approve", exact=True).click()
        until(lambda: mails)
        assert page.request.get(attachment).status == 404

        sign_in("ann", "/threads/kept")
        expect(page.get_by_text("boss approved")).to_be_visible()
        assert (len(mails), len(receiver.posts)) == (1, 2)
        assert "hidden-path" not in server.log
