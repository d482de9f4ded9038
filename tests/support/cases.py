"""Builds the files of a policy with tests."""

import yaml

from paddle_core import policy_tests
from paddle_core.revisions import LIMITS, POLICY, TESTS
from paddle_proxy.policy import policy_store


def stored_text(*cases: str, **jobs: object) -> str:
    """Each case is the inside of a flow mapping, and each job becomes the file NAME.yaml."""
    job_files = {f"{name}.yaml": yaml.safe_dump(job) for name, job in jobs.items()}
    return policy_tests.join("".join(f"- {{{case}}}\n" for case in cases), job_files)


def files(tests: str, *lines: str, limits: str = "format: 1\n") -> dict[str, str]:
    """The shipped policy with `lines` added."""
    policy = policy_store.shipped_files()[POLICY] + "".join(f"{line}\n" for line in lines)
    return {POLICY: policy, LIMITS: limits, TESTS: tests}
