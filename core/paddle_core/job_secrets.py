"""The rules for the names and values of registry credentials and job secrets. No message quotes a value."""

import hashlib
import json
import re
from collections.abc import Mapping

from paddle_core import names
from paddle_core.problems import quote

# The ConfigMap in each namespace that records the Secrets that the proxy made there.
INDEX = "paddle-credentials"
MAX_KEYS = 200
MAX_KEY_LENGTH = 253
# Linux starts no program that has a variable of 128 KiB, counting its name.
MAX_VALUE_BYTES = 120 * 1024
MAX_TOTAL_BYTES = 512 * 1024
_MAX_NAME = 200

_KEY = re.compile(rf"(?!\.\.|\.\Z)[-._A-Za-z0-9]{{1,{MAX_KEY_LENGTH}}}")


def name_fault(name: str, *, registry: bool) -> str | None:
    if len(name) > _MAX_NAME or not all(map(names.is_dns_label, name.split("."))):
        return (
            f"{quote(name)} is not a valid name: use at most {_MAX_NAME} lower-case letters, digits,"
            " '-' and '.', starting and ending with a letter or digit"
        )
    if registry and name.startswith(names.JOB_SECRET_PREFIX):
        return f'a registry\'s name cannot start with "{names.JOB_SECRET_PREFIX}", which marks job secrets'
    return None


def added_key_secret(secret: str, key: str) -> str:
    """Name the Secret for a key that is added later. The proxy cannot read a Secret, so cannot extend it."""
    return f"{secret}.key-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def secret_for_key(index: Mapping[str, str], secret: str, key: str) -> str:
    """Name the Secret that has this key, or will once it is added. `index` is the data of INDEX."""
    added = added_key_secret(secret, key)
    try:
        return added if added in index or key not in json.loads(index[secret])["keys"] else secret
    except (ValueError, LookupError, TypeError):
        return secret


def is_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


def values_fault(values: Mapping[str, object]) -> str | None:
    if not 0 < len(values) <= MAX_KEYS:
        return f"a secret holds 1 to {MAX_KEYS} keys"
    total = 0
    for key, value in values.items():
        if not is_key(key):
            return f"a key has 1 to {MAX_KEY_LENGTH} letters, digits, '_', '-' and '.'"
        if not isinstance(value, str) or "\0" in value:
            return f"the value of {key} must be text with no NUL, as a variable's is"
        if len(value.encode()) > MAX_VALUE_BYTES:
            return f"the value of {key} is larger than {MAX_VALUE_BYTES // 1024} KiB"
        total += len(value.encode())
    if total > MAX_TOTAL_BYTES:
        return f"the values together are larger than {MAX_TOTAL_BYTES // 1024} KiB"
    return None
