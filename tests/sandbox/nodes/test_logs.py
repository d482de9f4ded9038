import http.client
import ssl
from contextlib import closing
from datetime import datetime

import pytest

from paddle_sandbox.nodes import logs
from tests.support.sandbox_processes import listening, processes_in


def test_a_log_can_be_cut_by_lines_bytes_and_time(pods):
    pods.start("a", "echo one; echo two >&2; printf three")
    assert pods.output("a") == ["one", "two", "three"]
    expected = {
        "tailLines=2": "two\nthree",
        "tailLines=0": "",
        "limitBytes=5": "one\nt",
        "sinceSeconds=600": "one\ntwo\nthree",
        "sinceTime=2999-01-01T00:00:00Z": "",
        "follow=true&tailLines=1": "three",
    }
    assert {query: pods.log("a", query) for query in expected} == expected
    stamp, text = pods.log("a", "timestamps=true").splitlines()[0].split()
    assert datetime.fromisoformat(stamp).tzinfo
    assert text == "one"


def test_following_shows_new_lines_and_ends_with_the_pod(pods, farm):
    pods.start("a", "trap 'echo bye; exit' TERM; echo up; while :; do sleep 0.05; done")
    pods.says("a", "up")
    with closing(farm.cluster.connect()) as connection:
        connection.request("GET", pods.path("a") + "/log?follow=true")
        response = connection.getresponse()
        assert response.readline() == b"up\n"
        pods.delete("a", 60)
        assert response.read() == b"bye\n"


def test_a_flood_keeps_only_its_end(pods):
    pods.start("a", "head -c 30000000 /dev/zero | tr '\\0' x; echo; echo last")
    notice, flood, last = pods.output("a")
    assert notice == "[paddlecloud] the earlier part of this log was dropped by its node"
    assert logs.FILE_BYTES * 0.9 < len(flood) < logs.FILE_BYTES * 2.1
    assert last == "last"


def test_logs_are_served_on_loopback_and_to_the_api_server_only(farm):
    folder, ports = farm.sandbox.folder, farm.sandbox.cluster.state.ports
    sockets = {each for pid in processes_in(folder.root) for each in listening(pid)}
    assert sockets == {("127.0.0.1", port) for port in ports.values()}

    def ask(client):
        context = ssl.create_default_context(cafile=folder.secret("nodes-ca.crt"))
        if client:
            context.load_cert_chain(folder.secret(f"{client}.crt"), folder.secret(f"{client}.key"))
        with closing(
            http.client.HTTPSConnection("127.0.0.1", ports["nodes"], context=context, timeout=10)
        ) as node:
            node.request("GET", "/containerLogs/no/such/pod")
            return node.getresponse().status

    assert ask("kubelet-client") == 404
    for client in (None, "kube-scheduler"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ask(client)
