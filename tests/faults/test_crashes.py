"""Each component is killed and restarted while users write through two replicas."""

import http.client
import itertools
import signal
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest

from tests.support import replicas, storage
from tests.support.apis import GROUP, idle, jobs_path, refusal
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

USERS = "/paddle/v1/users"
PAUSE_SECONDS = 0.15


class Traffic:
    """One thread for each kind of request, which goes to the two replicas in turn."""

    def __init__(self, own, second, prefix):
        self.ways = (lambda person: person, second.seen_by)
        self.alice, bob = (Person.of(own.sandbox, name) for name in ("alice", "bob"))
        self.answers = defaultdict(list)
        self._prefix, self._ended = prefix, threading.Event()
        leaver = own.new_user()
        assert own.admin.request("PATCH", f"{USERS}/{leaver.name}", {"state": "disabled"}).status == 200
        eventually(lambda: second.seen_by(leaver).request("GET", "/paddle/v1/me").status == 401)

        def job(person, name):
            return person.request("POST", jobs_path(person.namespace), idle(name))

        def account(person, name):
            return person.request("POST", USERS, {"name": name})

        def file(person, name):
            return storage.put(person, name, name.encode() * 1000)

        intruder = replace(bob, namespace="alice")
        self.allowed = {"job": (self.alice, job), "account": (own.admin, account), "file": (self.alice, file)}
        self.forbidden = {
            "bad-job": (intruder, job),
            "bad-account": (bob, account),
            "bad-file": (intruder, file),
            "bad-token": (leaver, job),
        }

    def _send(self, kind, person, write):
        for number in itertools.count():
            name = f"no-{self._prefix}-{kind}-{number}"
            try:
                response = write(self.ways[number % 2](person), name)
            except (OSError, http.client.HTTPException):
                response = None
            self.answers[kind].append((name, response))
            if self._ended.wait(PAUSE_SECONDS * (1 if kind in ("job", "file") else 3)):
                return

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(8) as pool:
            kinds = self.allowed | self.forbidden
            senders = [pool.submit(self._send, kind, *how) for kind, how in kinds.items()]
            try:
                yield
            finally:
                self._ended.set()
        for sender in senders:
            sender.result()

    def acknowledged(self, kind):
        return {name: answer for name, answer in self.answers[kind] if answer and answer.status < 300}

    def goes_on(self, but=""):
        """Waits until two more writes of each kind are acknowledged, and two more of each are refused."""

        def counts():
            done = [len(self.acknowledged(kind)) for kind in self.allowed if kind != but]
            return done + [len(self.answers[kind]) for kind in self.forbidden]

        before = counts()
        eventually(lambda: all(now >= then + 2 for now, then in zip(counts(), before, strict=True)), 60)


@pytest.fixture(scope="module")
def second(own, tmp_path_factory):
    with replicas.replica(own.sandbox, tmp_path_factory.mktemp("second")) as running:
        yield running


@pytest.mark.parametrize("part", ["proxy", "controller", "kube-apiserver", "etcd"])
def test_a_crash_loses_nothing_acknowledged_and_lets_nothing_forbidden_through(own, second, part):
    traffic = Traffic(own, second, part)
    alice = traffic.alice
    with traffic.running():
        traffic.goes_on()
        own.sandbox.cluster.state.processes[part].send(signal.SIGKILL)
        try:
            if part in ("proxy", "controller"):
                # A new account is acknowledged only once the controller has made its namespace.
                traffic.goes_on(but="account" if part == "controller" else "")
            else:
                for way in traffic.ways:
                    response = way(alice).request("POST", jobs_path("alice"), idle("meanwhile"))
                    assert "API server" in refusal(response, 503)
                    assert response.headers["Retry-After"]
        finally:
            own.sandbox.start(part)
        traffic.goes_on()

    for kind, answers in traffic.answers.items():
        due = (200, 201, 503) if kind in traffic.allowed else (401, 403, 503)
        assert not [(name, one.body) for name, one in answers if one and one.status not in due]
        assert part == "proxy" or all(one for _, one in answers)

    def all_is_there():
        listed = own.cluster.request("GET", f"{GROUP}/trainingjobs")
        assert listed.status == 200
        jobs = {one["metadata"]["name"]: one for one in listed.json["items"]}
        for name, answer in traffic.acknowledged("job").items():
            assert jobs[name]["metadata"]["uid"] == answer.json["metadata"]["uid"]
            assert jobs[name].get("status", {}).get("phase") == "Suspended"
        for (name, answer), way in itertools.product(traffic.acknowledged("account").items(), traffic.ways):
            newcomer = way(replace(alice, token=answer.json["token"]))
            assert newcomer.request("GET", jobs_path(name)).status == 200
        return jobs

    jobs = eventually(all_is_there, 60)
    files = storage.contents(storage.home(alice))
    assert traffic.acknowledged("file").keys() <= files.keys()
    assert all(data == name.encode() * 1000 for name, data in files.items())
    accounts = [one["name"] for one in own.admin.request("GET", USERS).json["items"]]
    assert not [name for name in (*jobs, *files, *accounts) if "-bad-" in name]
    assert "Traceback" not in second.log.read_text()
