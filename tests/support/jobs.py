"""TrainingJob manifests."""

from typing import Any


def job(name: str, **overrides: Any) -> dict[str, Any]:
    """The smallest valid job, with `overrides` merged in at any depth. None removes a field.

    `apiVersion`, `kind`, `metadata`, `spec` and `status` are top-level fields; any other is under `spec`:

        job("a", trainer={"max-instance": 4}, metadata={"labels": {"team": "vision"}})
    """
    manifest = {
        "apiVersion": "paddlepaddle.org/v1",
        "kind": "TrainingJob",
        "metadata": {"name": name},
        "spec": {"trainer": {"entrypoint": "python train.py", "min-instance": 1, "max-instance": 1}},
    }
    for field, value in overrides.items():
        top_level = field in ("apiVersion", "kind", "metadata", "spec", "status")
        manifest = _merge(manifest, {field: value} if top_level else {"spec": {field: value}})
    return manifest


def _merge(base: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged
