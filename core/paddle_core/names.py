"""Names that the programs must agree on, and the rules for names that people choose."""

import random
import re

from paddle_core.problems import quote

GROUP = "paddlepaddle.org"
API_VERSION = f"{GROUP}/v1"
KIND = "TrainingJob"
JOBS = f"trainingjobs.{GROUP}"

SYSTEM_NAMESPACE = "paddle-system"
# The identity that the proxy takes in a tenant's namespace, and the ClusterRole bound to it.
TENANT_IDENTITY = "paddle-tenant"
# The identity and the ClusterRole for writing registry credentials and job secrets.
SECRETS_IDENTITY = "paddle-secret-writer"
# This label is on a tenant's namespace, and on all that the controller puts in it.
TENANT_LABEL = f"{GROUP}/tenant"
# This finalizer holds a deleted job until its pods are gone and their logs are kept.
FINALIZER = f"{GROUP}/pods"
JOB_LABEL = f"{GROUP}/job"
ROLE_LABEL = f"{GROUP}/role"
RANK_LABEL = f"{GROUP}/rank"
ATTEMPT_LABEL = f"{GROUP}/attempt"
# This label is on the pods that show a waiting job's demand to an autoscaler, and names the job.
PLACEHOLDER_LABEL = f"{GROUP}/placeholder-for"
# The PersistentVolumeClaims through which a tenant's pods mount their home and the public folder.
HOME_CLAIM = "paddle-home"
PUBLIC_CLAIM = "paddle-public"
# A job's env can name only the Secrets that carry this prefix.
JOB_SECRET_PREFIX = "job-secret-"
# The label and its value on all that k8s/ makes for the servers, which can be made again from there.
PART_OF = ("app.kubernetes.io/part-of", "paddlecloud")

# Kubernetes ends a generated name with as many of the same letters. With no vowels, they spell no words.
SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
SUFFIX_LENGTH = 5

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_DNS_NAME = re.compile(rf"(?=.{{1,253}}\Z){_DNS_LABEL.pattern}(\.{_DNS_LABEL.pattern})*")
_LABEL_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def is_dns_label(text: str) -> bool:
    return _DNS_LABEL.fullmatch(text) is not None


def is_dns_name(text: str) -> bool:
    return _DNS_NAME.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return not text or _LABEL_NAME.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(_LABEL_NAME.fullmatch(name) and (not slash or _DNS_NAME.fullmatch(prefix)))


def is_reserved(key: str) -> bool:
    """Whether the key of a label or an annotation is under this project's domain."""
    return f".{key}".partition("/")[0].endswith(f".{GROUP}")


def random_suffix() -> str:
    return "".join(random.SystemRandom().choices(SUFFIX_LETTERS, k=SUFFIX_LENGTH))


def account_name_fault(name: str) -> str | None:
    """Say why `name` cannot name an account and its namespace, or return None if it can."""
    if not is_dns_label(name):
        return (
            f"{quote(name)} is not a valid name: use at most 63 lower-case letters, digits and '-',"
            " starting and ending with a letter or digit"
        )
    if name == "default" or name.startswith(("kube-", "paddle-")):
        return f'"{name}" is reserved: "default", "kube-*" and "paddle-*" belong to the cluster'
    return None


def jobs_path(namespace: str = "", name: str = "") -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{API_VERSION}{scope}/trainingjobs" + (f"/{name}" if name else "")


def home_path(datacenter: str, namespace: str) -> str:
    """The home's path as pods and users see it. The servers may have the volume mounted elsewhere."""
    return f"/pfs/{datacenter}/home/{namespace}"


def public_path(datacenter: str) -> str:
    return f"/pfs/{datacenter}/public"


def dataset_path(datacenter: str, name: str) -> str:
    return f"/pfs/{datacenter}/datasets/{name}"
