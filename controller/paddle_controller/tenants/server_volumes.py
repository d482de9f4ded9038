"""Keeps the PersistentVolumes of the proxy and the controller, for the components that cannot spell them out.

k8s/components/csi/server-volumes.yaml runs this module.
"""

import asyncio
import dataclasses
import logging
from pathlib import Path

import click

from paddle_controller.base import existing_claims, mounts, volume_options
from paddle_controller.base.settings import APPLY_QUERY
from paddle_controller.base.volumes import Volume
from paddle_core import cli_errors, names
from paddle_core.kube import server_process
from paddle_core.kube.api import APPLY_PATCH, Api
from paddle_core.kube.cluster_credentials import Credentials

logger = logging.getLogger("paddle_controller.tenants.server_volumes")

# k8s/servers/storage.yaml has a claim of this name in each server's namespace.
_CLAIM = "paddle-storage"
_NAMESPACES = (names.SYSTEM_NAMESPACE, "paddle-controller")
_PERIOD_SECONDS = 60


async def _apply(api: Api, volume: Volume, namespace: str) -> None:
    """Create or update the PersistentVolume that a server's claim names."""
    name = f"{namespace}-storage"
    # A server mounts the volume's path as a subPath, whether or not the driver can name a folder.
    source = dataclasses.replace(volume, path="/").locate("", name, read_only=False).spec
    uid = (await api.call("GET", f"/api/v1/namespaces/{namespace}"))["metadata"]["uid"]
    # Kubernetes deletes the PersistentVolume with the namespace. Retain keeps it from touching the files.
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}
    manifest = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": dict([names.PART_OF]), "ownerReferences": [owner]},
        "spec": mounts.build_volume_spec(source, namespace, _CLAIM),
    }
    path = f"/api/v1/persistentvolumes/{name}"
    await api.call("PATCH", path, manifest, query=APPLY_QUERY, content_type=APPLY_PATCH)


async def _keep(credentials: Credentials, volume: Volume) -> None:
    await credentials.get()
    async with Api(credentials, "paddle-controller") as api:
        volume = await existing_claims.resolve(api, volume)
        logger.info("keeping the servers' volumes")
        while True:
            for namespace in _NAMESPACES:
                await _apply(api, volume, namespace)
            await asyncio.sleep(_PERIOD_SECONDS)


@click.command(cls=cli_errors.Main, context_settings={"auto_envvar_prefix": "PADDLE"})
@server_process.kubeconfig_option
@volume_options.volume_option
@volume_options.mount_option
@server_process.log_format_option
def main(kubeconfig: Path | None, volume: Volume, mount_option: tuple[str, ...], log_format: str) -> None:
    """Create the PersistentVolumes of the proxy and the controller, and restore them if they are deleted."""
    volume = volume_options.combine(volume, mount_option)
    server_process.run(_keep(Credentials(kubeconfig), volume), log_format)


if __name__ == "__main__":
    main()
