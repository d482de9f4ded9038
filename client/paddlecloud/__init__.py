"""The Python SDK of PaddleCloud. docs/sdk.md shows how to use it.

Only the names in `__all__` are public. The modules of this package are internal, and paddlectl uses them.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Access",
    "AccessChange",
    "Admin",
    "CaseResult",
    "Client",
    "CommandResult",
    "CopyResult",
    "Decision",
    "Error",
    "FileInfo",
    "Files",
    "Invalid",
    "Job",
    "JobExcess",
    "JobUsage",
    "Link",
    "Member",
    "NewToken",
    "NodeKind",
    "Nodes",
    "NotFound",
    "NotSignedIn",
    "OldJob",
    "PasswordLink",
    "Policy",
    "PolicyChange",
    "PolicyEffect",
    "PortForward",
    "Principal",
    "Problem",
    "Progress",
    "Queue",
    "QueueTotals",
    "Quota",
    "QuotaExcess",
    "Refused",
    "Registry",
    "Revision",
    "Role",
    "Secret",
    "Secrets",
    "Server",
    "Share",
    "SignUp",
    "StorageUsage",
    "Sweep",
    "Team",
    "TimedOut",
    "Token",
    "Tokens",
    "TrialResult",
    "Unreachable",
    "Usage",
    "User",
    "WaitingJob",
    "WorkerUse",
]

# paddlectl imports this package for every command, so each public name is imported only on first use.
# It is taken from the first of these modules that has it.
_MODULES = (
    "errors",
    "progress",
    "job_secrets",
    "tokens",
    "nodes",
    "queue",
    "admin_records",
    "policy_reports",
    "admin",
    "storage.files",
    "jobs.cleanup",
    "jobs.job",
    "jobs.sweep",
    "client",
)

if TYPE_CHECKING:
    from paddle_core.sweep_results import TrialResult
    from paddle_core.worker_use import WorkerUse
    from paddlecloud.admin import Admin
    from paddlecloud.admin_records import (
        CaseResult,
        Decision,
        JobUsage,
        Member,
        PasswordLink,
        Policy,
        PolicyChange,
        Quota,
        Revision,
        Role,
        SignUp,
        Team,
        Usage,
        User,
    )
    from paddlecloud.client import Client
    from paddlecloud.errors import (
        Error,
        Invalid,
        NotFound,
        NotSignedIn,
        Problem,
        Refused,
        TimedOut,
        Unreachable,
    )
    from paddlecloud.job_secrets import Registry, Secret, Secrets
    from paddlecloud.jobs.cleanup import OldJob
    from paddlecloud.jobs.job import Job
    from paddlecloud.jobs.port_forwards import PortForward
    from paddlecloud.jobs.remote_commands import CommandResult
    from paddlecloud.jobs.servers import Server
    from paddlecloud.jobs.sweep import Sweep
    from paddlecloud.nodes import NodeKind, Nodes
    from paddlecloud.policy_reports import (
        Access,
        AccessChange,
        JobExcess,
        PolicyEffect,
        Principal,
        QuotaExcess,
    )
    from paddlecloud.progress import Progress
    from paddlecloud.queue import Queue, QueueTotals, Share, WaitingJob
    from paddlecloud.storage.files import CopyResult, FileInfo, Files, Link
    from paddlecloud.storage.remote_side import StorageUsage
    from paddlecloud.tokens import NewToken, Token, Tokens
else:

    def __getattr__(name):
        for module_name in _MODULES if name in __all__ else ():
            if value := getattr(importlib.import_module(f"{__name__}.{module_name}"), name, None):
                globals()[name] = value
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
