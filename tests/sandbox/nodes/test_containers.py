"""What a pod's command finds around it."""

import sys
from pathlib import Path

from tests.support.waiting import eventually


def test_variables_come_from_the_pod_and_expand_as_in_kubernetes(pods):
    env = [
        {"name": "A", "value": "one"},
        {"name": "B", "value": "$(A) $$(A) $(LATER)"},
        {"name": "EMPTY"},
        {"name": "LATER", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    pods.start("a", 'echo "$0"; env', args=["$(A)$$"], env=env, workingDir="/some/where")
    first, *lines = pods.output("a")
    found = dict(line.split("=", 1) for line in lines)
    assert first == "one$"
    assert found.keys() - {"SHLVL", "_"} == {"A", "B", "EMPTY", "LATER", "PATH", "HOME", "HOSTNAME", "PWD"}
    assert (found["B"], found["EMPTY"], found["PWD"]) == ("one $(A) $(LATER)", "", "/some/where")
    assert found["LATER"] == pods.status("a")["podIP"]


def test_a_pod_waits_for_its_secret(pods):
    env = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    pods.start("a", "echo $KEY", env=env)
    assert pods.reaches("a", "waiting")["reason"] == "CreateContainerConfigError"
    assert "is waiting to start" in pods.log("a")
    pods.create("secrets", "s", stringData={"k": "hush"})
    assert pods.output("a") == ["hush"]


def test_the_command_leads_its_own_processes_as_the_user_it_asked_for(pods):
    script = (
        "cut -d' ' -f1,5,6 /proc/1/stat; echo $$$$; id -u; id -g; grep CapEff /proc/1/status; ls /proc/1/fd"
    )
    pods.start("a", script, {"securityContext": {"runAsUser": 1234, "runAsGroup": 99}})
    assert pods.output("a") == ["1 1 1", "1", "1234", "99", "CapEff:\t" + "0" * 16, "0", "1", "2"]


def test_a_pod_has_the_chosen_python_and_nothing_private(pods, farm):
    private = [farm.sandbox.folder.root, Path(__file__), Path.home() / ".cache", "/etc/shadow"]
    script = f"""
        for name in python python3; do $name -c 'import sys, yaml; print(sys.prefix)'; done
        for path in {" ".join(map(str, private))}; do test -e $path && echo sees $path; done
        for path in /usr {sys.prefix} /tmp; do test -w $path && echo writes $path; done
    """
    pods.start("a", script)
    assert pods.output("a") == [sys.prefix, sys.prefix, "writes /tmp"]


def test_volumes_are_mounted_and_read_only_is_honoured(pods, farm):
    home = farm.sandbox.folder.storage / pods.namespace
    size = {"storage": "1Gi"}
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    source = {"hostPath": {"path": str(home), "type": "DirectoryOrCreate"}}
    # Without a claimRef, the binder may miss the new volume and wait 15 s for its next pass.
    source["claimRef"] = {"namespace": pods.namespace, "name": "home"}
    volume = {"metadata": {"name": pods.namespace}, "spec": {"capacity": size, **common, **source}}
    assert farm.cluster.request("POST", "/api/v1/persistentvolumes", volume).status == 201
    claim = {"volumeName": pods.namespace, "resources": {"requests": size}, **common}
    pods.create("persistentvolumeclaims", "home", spec=claim)
    pods.create("configmaps", "config", data={"greeting": "hello\n"})
    volumes = [
        {"name": "home", "persistentVolumeClaim": {"claimName": "home"}},
        {"name": "config", "configMap": {"name": "config"}},
        {"name": "empty", "emptyDir": {}},
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}},
    ]
    mounts = [
        {"name": "home", "mountPath": "/pfs/home"},
        {"name": "home", "mountPath": "/pfs/public", "readOnly": True},
        {"name": "config", "mountPath": "/etc/config"},
        {"name": "empty", "mountPath": "/pfs"},
        {"name": "shm", "mountPath": "/dev/shm"},
    ]
    script = """
        cp /etc/config/greeting /pfs/home/; cat /pfs/public/greeting
        for path in /pfs/public /etc/config /pfs; do test -w $path && echo writes $path; done
        df -k --output=size /dev/shm | tail -1 | tr -d ' '
    """
    pods.start("a", script, {"volumes": volumes}, volumeMounts=mounts)
    assert pods.output("a") == ["hello", "writes /pfs", "8192"]
    assert (home / "greeting").read_text() == "hello\n"


def test_a_downward_volume_follows_the_pod(pods):
    items = [{"path": "go", "fieldRef": {"fieldPath": "metadata.annotations['go']"}}]
    pods.start(
        "a",
        "test -e /gate/go && echo shut; until test -s /gate/go; do sleep 0.05; done; cat /gate/go",
        {"volumes": [{"name": "gate", "downwardAPI": {"items": items}}]},
        volumeMounts=[{"name": "gate", "mountPath": "/gate"}],
    )
    pods.says("a", "shut")
    pods.patch("a", annotations={"go": "now"})
    assert pods.output("a") == ["shut", "now"]


SERVER = """
import socket, sys
server = socket.create_server(("", 7164))
while True:
    with server.accept()[0] as peer:
        peer.sendall(sys.argv[1].encode())
"""
CLIENT = """
import socket, sys
print(socket.gethostbyname(socket.gethostname()))
for name in sys.argv[1:]:
    print(socket.create_connection((name, 7164)).recv(99).decode())
"""
PROBE = {"tcpSocket": {"port": 7164}, "failureThreshold": 100}


def test_two_jobs_share_a_port_and_each_finds_peers_that_start_later(pods):
    for job in ("x", "y"):
        pods.create("services", job, spec={"clusterIP": "None", "selector": {"job": job}})
        names = [
            f"server.{job}{tail}"
            for tail in ("", f".{pods.namespace}.svc", f".{pods.namespace}.svc.cluster.local")
        ]
        script = 'echo waiting; until getent hosts $1 >/dev/null && python -c "$0" "$@" 2>/dev/null >/tmp/out'
        script += "; do sleep 0.1; done; cat /tmp/out"
        pods.start(f"{job}-client", script, {"hostname": "client", "subdomain": job}, args=[CLIENT, *names])
    for job in ("x", "y"):
        pods.says(f"{job}-client", "waiting")
        spec = {"hostname": "server", "subdomain": job}
        pods.start(job, "", spec, {"job": job}, command=["python", "-c", SERVER, job], startupProbe=PROBE)
    for job in ("x", "y"):
        assert pods.output(f"{job}-client") == [
            "waiting",
            pods.status(f"{job}-client")["podIP"],
            job,
            job,
            job,
        ]
        eventually(lambda job=job: pods.container(job)["ready"])


def test_a_peer_that_no_service_selects_has_no_name_and_no_route_leads_out(pods):
    pods.create("services", "x", spec={"clusterIP": "None", "selector": {"job": "x"}})
    pods.start("peer", "sleep 60", {"hostname": "peer", "subdomain": "x"}, {"job": "other"})
    pods.reaches("peer", "running")
    pods.start("a", "getent hosts peer.x; tail -n+2 /proc/net/route | cut -f1,2")
    assert pods.output("a") == ["eth0\t0000F40A"]


def test_a_pod_is_ready_only_once_its_port_is_open(pods):
    script = 'until getent hosts a.x; do sleep 0.05; done; exec python -c "$0" hello'
    pods.start(
        "a", script, {"hostname": "a", "subdomain": "x"}, {"job": "x"}, args=[SERVER], startupProbe=PROBE
    )

    def readiness():
        status = pods.status("a")
        ready = next(each["status"] for each in status["conditions"] if each["type"] == "Ready")
        return status["containerStatuses"][0]["started"], ready

    pods.reaches("a", "running")
    assert readiness() == (False, "False")
    pods.create("services", "x", spec={"clusterIP": "None", "selector": {"job": "x"}})
    eventually(lambda: readiness() == (True, "True"))
