"""What services receive."""

import email
import email.policy
import json
import smtplib
from unittest import mock

import pytest
import requests
from alerting import Webhook

from livefitd.alerts.policy import Change
from livefitd.alerts.services import Service

NAME = "<b>x</b> <!channel> @everyone [a](b)\r\nBcc: x\x1b[2J"
CHANGES = [Change(NAME, "critical", "5 <i>m</i>, below its floor", None, 4e9)]


def test_a_webhook_gets_the_name_as_it_is_but_for_control_characters():
    with Webhook() as hook:
        Service(hook.url, 1).send(CHANGES)
        Service(hook.url + "?format=html", 1).send(CHANGES)
        Service(hook.url + "?format=markdown", 1).send(CHANGES)
    text, html, markdown = (message["message"] for message in hook.messages)
    assert text.startswith(r"<b>x</b> <!channel> @everyone [a](b)\r\nBcc: x\x1b[2J is critical")
    assert "&lt;b&gt;" in html and "<b>" not in html and "<i>" not in html
    assert "[a](b)" not in markdown and "<b>" not in markdown
    assert hook.titles == ["a stream is critical"] * 3 and hook.messages[0]["type"] == "failure"


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/#ops",
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/#ops?blocks=yes",
        f"discord://{'1' * 24}/{'t' * 64}",
        "mmost://127.0.0.1/3ccdd113474722377935511fc85d3dd4",
    ],
)
def test_a_chat_gets_no_mention_or_link(url):
    reply = mock.Mock(status_code=200, content=b"ok", text="ok", headers={})
    with mock.patch.object(requests.Session, "request", return_value=reply) as request:
        Service(url, 1).send(CHANGES)
    sent = json.dumps(json.loads(request.call_args.kwargs["data"]), ensure_ascii=False)
    assert "everyone" in sent
    assert not any(markup in sent for markup in ("<!channel", "@everyone", "](b)", "<b>"))


def test_a_mail_gets_no_header_or_markup():
    with mock.patch.object(smtplib, "SMTP") as server:
        server.return_value.sendmail.return_value = {}
        Service("mailto://127.0.0.1?from=a@example.com&to=b@example.com", 1).send(CHANGES)
    text = server.return_value.sendmail.call_args.args[2]
    mail = email.message_from_string(text, policy=email.policy.default)
    assert mail["Subject"] == "livefit: a stream is critical" and "Bcc" not in mail
    assert mail.get_content_type() == "text/plain" and "<b>x</b>" in mail.get_content()
