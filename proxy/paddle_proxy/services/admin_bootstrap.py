"""Makes or recovers an admin, with cluster credentials. It needs no running proxy."""

import asyncio
import dataclasses
import time

from paddle_core import documents, names
from paddle_core.accounts import Account
from paddle_core.kube.api import Api
from paddle_core.revisions import POLICY, Change
from paddle_proxy.accounts import tokens
from paddle_proxy.base.calls import CLUSTER, VERBS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import policy_files, policy_store, rules
from paddle_proxy.services import case_runner
from paddle_proxy.services.replica_state import State

TOKEN_DAYS = tokens.DEFAULT_SECONDS // tokens.DAY

_MANAGED = ("users", "policy")


async def bootstrap(api: Api, name: str) -> str:
    """Return a new token for `name`, who is by then enabled and may manage accounts and the policy."""
    # A watch would retry for ever; one plain call says at once what is wrong.
    if not await api.find(f"/api/v1/namespaces/{names.SYSTEM_NAMESPACE}"):
        raise Refusal(404, "PaddleCloud is not installed in this cluster; run `kubectl apply -k k8s/` first")
    state = State(api, case_runner.run)
    async with state.watching():
        async with asyncio.timeout(30):
            await state.accounts.informer.synced.wait()
            await state.policy.informer.synced.wait()
        if await state.accounts.fresh(name) is None:
            await state.accounts.create(name, "user")
        text, token = tokens.mint(name, tokens.DEFAULT_SECONDS, "bootstrap")

        def revive(account: Account) -> Account:
            if account.sso:
                raise Refusal(
                    409, f'"{name}" signs in through an organisation; choose a name for a local admin'
                )
            # Recovery must work at the cap too, so the oldest token makes room.
            room = dataclasses.replace(account, tokens=account.tokens[1 - tokens.MAX_TOKENS :])
            return dataclasses.replace(tokens.with_token(room, token), state="active")

        await state.accounts.update(name, revive)
        change = Change(policy_store.BOOTSTRAP, int(time.time()), f"make {name} an admin")
        await state.policy.write(lambda: _with_admin(state.policy.in_force, name), change)
        return text


def _with_admin(current: policy_files.CompiledPolicy | None, name: str) -> dict[str, str]:
    """Make the smallest change after which `name` is an admin."""
    files = dict(current.files) if current else policy_store.shipped_files()
    additions = [
        f"g, {name}, role:admin, *",
        *(f"p, role:admin, {CLUSTER}, {resource}, *, allow" for resource in _MANAGED),
    ]
    while True:
        policy = policy_files.compile_files(files).policy
        decisions = (policy.decide(name, CLUSTER, resource, verb) for resource in _MANAGED for verb in VERBS)
        refused = next((decision for decision in decisions if not decision.allowed), None)
        if refused is None:
            return files
        lines = rules.split_lines(documents.decode(files[POLICY].encode()).rstrip("\r\n"))
        if refused.rule:
            lines[refused.rule.line - 1] = f"# Turned off by bootstrap-admin: {lines[refused.rule.line - 1]}"
        elif (line := additions.pop(0)) not in lines:
            lines.append(line)
        files[POLICY] = "\n".join(lines) + "\n"
