import random
import subprocess
import time
from itertools import chain, cycle, repeat

import pytest

from lookonce_loadtest.benchmarks.receivers import open_log
from lookonce_loadtest.servers import free_port
from lookonce_server.events import receiver, webhook
from tests.cameras.receiving import Hook, in_a_loop, notify, numbers_of, publish, until
from tests.support import program


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(receiver, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(receiver, "MAX_WAIT", 0.004)


async def deliver(folder, url, count, is_done=None):
    """Return how many events were passed over, and which still wait."""
    async with open_log(folder) as (log, receivers):
        await receivers.change(notify(webhook=url))
        [ours], last_id = receivers, log.last_id + count
        publish(log, range(count))
        await until(is_done or (lambda: log.cursor("webhook") == last_id))
        return ours.passed_over.total(), [each.track_id for each in ours.waiting]


@in_a_loop
async def test_a_backlog_outlasts_a_restart_and_drains_in_order_on_one_connection(tmp_path, caplog):
    url = f"http://me:hunter2@127.0.0.1:{(port := free_port())}/hunter2"
    await deliver(tmp_path, url, 1100, lambda: "ConnectError" in caplog.text)
    with Hook(port=port) as hook:
        assert await deliver(tmp_path, url, 2) == (0, [])
    assert numbers_of(hook.accepted) == [*range(1100), 0, 1]
    assert len(set(hook.requests)) == 1
    assert "hunter2" not in caplog.text


@in_a_loop
async def test_passing_faults_lose_nothing_and_keep_the_order(tmp_path):
    chance, statuses = random.Random(0), [200] * 9 + [401, 403, 404, 405, 408, 429, 500, 502, 503]
    with Hook(lambda _: chance.choice(statuses)) as hook:
        assert await deliver(tmp_path, hook.url, 60) == (0, [])
    assert numbers_of(hook.accepted) == list(range(60))


@pytest.mark.parametrize("status", [301, 302, 303, 401, 403, 404, 405, 410, 415, 429, 500, 503])
@in_a_loop
async def test_a_fault_of_the_whole_webhook_drains_nothing(tmp_path, status, caplog):
    with Hook(lambda _: (status, {"Location": "/login"})) as hook:
        left = await deliver(tmp_path, hook.url, 3, lambda: len(hook.requests) > 25)
    assert left == (0, [0, 1, 2])
    assert caplog.text.count(f"it answered {status}") == 1


@pytest.mark.parametrize("status", [400, 409, 413, 422, 403, 404, 500])
@in_a_loop
async def test_events_that_are_refused_while_others_are_not_are_passed_over(
    tmp_path, status, caplog
):
    with Hook(lambda request: status if request.number in (1, 2, 3) else 200) as hook:
        assert await deliver(tmp_path, hook.url, 6) == (3, [])
    assert numbers_of(hook.accepted) == [0, 4, 5]
    assert caplog.text.count(f"for good: it answered {status}") == 3


@pytest.mark.parametrize("failures", [30, 31])
@in_a_loop
async def test_a_webhook_of_which_only_half_comes_back_loses_nothing(tmp_path, failures):
    statuses = chain(repeat(500, failures), cycle([200, 500]))
    with Hook(lambda _: next(statuses)) as hook:
        assert await deliver(tmp_path, hook.url, 20) == (0, [])
    assert sorted(numbers_of(hook.accepted)) == list(range(20))


@pytest.mark.parametrize("status", [307, 308])
@in_a_loop
async def test_a_redirect_keeps_the_event_and_leaves_the_login_behind(tmp_path, status):
    with Hook() as other:
        onward = {"/": "/moved", "/moved": other.url}
        with Hook(lambda request: (status, {"Location": onward[request.path]})) as hook:
            await deliver(tmp_path, hook.url.replace("//", "//me:word@"), 2)
    assert numbers_of(other.accepted) == [0, 1]
    assert {login for _, login, _ in hook.requests} == {"Basic bWU6d29yZA=="}
    assert {login for _, login, _ in other.requests} == {None}


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("/", "more than 5 times"),
        ("ftp://127.0.0.1/", "UnsupportedProtocol"),
        ("http://127.0.0.1:x/", "RemoteProtocolError"),
    ],
)
@in_a_loop
async def test_a_redirect_that_leads_nowhere_loses_nothing(tmp_path, caplog, location, cause):
    with Hook(lambda _: (308, {"Location": location})) as hook:
        assert await deliver(tmp_path, hook.url, 1, lambda: cause in caplog.text) == (0, [0])


@in_a_loop
async def test_a_redirect_never_leaves_https(tmp_path, caplog, monkeypatch):
    command = "req -x509 -newkey rsa -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    certificate, openssl = tmp_path / "a.pem", [program("openssl"), *command.split()]
    certificate.write_bytes(subprocess.check_output([*openssl, "-keyout", "-"]))  # noqa: ASYNC221
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with (
        Hook() as plain,
        Hook(lambda _: (308, {"Location": plain.url}), certificate=certificate) as hook,
    ):
        left = await deliver(tmp_path, hook.url, 1, lambda: "https to http" in caplog.text)
    assert (left, plain.requests) == ((0, [0]), [])


@in_a_loop
async def test_an_endless_reply_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(webhook, "SECONDS_FOR_BODY", 600)
    with Hook(lambda _: (200, {"Content-Length": str(2**50)}, repeat(bytes(4096)))) as hook:
        await deliver(tmp_path, hook.url, 3)
    assert numbers_of(hook.accepted) == [0, 1, 2]


@in_a_loop
async def test_a_reply_that_never_comes_is_asked_for_again(tmp_path, monkeypatch):
    monkeypatch.setattr(webhook, "SECONDS_TO_ANSWER", 0.3)
    with Hook(lambda _: 204 if len(hook.requests) > 1 else time.sleep(600)) as hook:
        await deliver(tmp_path, hook.url, 1)
    assert set(numbers_of(hook.accepted)) == {0}
