"""Opens the upstream end of `kubectl exec` and `port-forward`, for a job's own containers only.

The handshake uses a connection of its own, which is never reused. The client's bytes are joined to it only
after a 101, so a failed upgrade leaves no way into the API server or a kubelet.
"""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from paddle_core import job_pods, names
from paddle_core.kube.connection_pool import Reply
from paddle_core.problems import quote
from paddle_proxy.base.calls import DEBUGGING, PODS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization, stream_guard
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import forwarder
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.operations import AsRequested, stream_operation

HANDSHAKE_SECONDS = 30
_MAX_REASON_BYTES = 512


@stream_operation(AsRequested(["create"]))
async def open_tunnel(
    context: Context, call: Call, handshake: dict[str, str]
) -> AsyncIterator[Answer | Reply]:
    """Yield the upgraded reply, or the API server's refusal. The block is cancelled if the right ends."""
    if call.resource not in DEBUGGING:
        raise ValueError(f"{call.resource} is not a tunnel")
    check = functools.partial(authorization.require, context)
    async with (
        stream_guard.while_allowed(context, check, context.caller.token.expires),
        contextlib.AsyncExitStack() as stack,
    ):
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                result: Answer | Reply | None = await _check_pod(context, call)
                if result is None:
                    reply = await stack.enter_async_context(forwarder.open_upstream(context, call, handshake))
                    result = reply if reply.status == 101 else await _explain_failed_upgrade(reply)
        except TimeoutError:
            raise Refusal(504, f"the pod's node did not answer within {HANDSHAKE_SECONDS} s") from None
        if isinstance(result, Reply):
            if result.headers.get("Upgrade", "").lower() != handshake["Upgrade"].lower():
                raise Refusal(502, "the Kubernetes API server did not complete the upgrade")
            check()
        yield result


async def _check_pod(context: Context, call: Call) -> Answer | None:
    """Refuse all but a job's own containers. Return the API server's answer if the pod cannot be read.

    A cluster's admin may put other pods in a tenant's namespace, or a debugger or a sidecar in a job's pod.
    """
    answer = await forwarder.send(context, Call("get", PODS, call.namespace, call.name, version="v1"))
    if not answer.ok:
        return answer
    pod = answer.json()
    owners = pod["metadata"].get("ownerReferences", ())
    wanted = (names.API_VERSION, names.KIND, True)
    container = call.query.get("container")
    if not any((ref["apiVersion"], ref["kind"], ref.get("controller")) == wanted for ref in owners):
        reason = f"the pod {quote(call.name)} does not belong to a TrainingJob"
    elif container and container != job_pods.CONTAINER:
        reason = f"{quote(container)} is not one of the job's own containers"
    else:
        return None
    context.audit.rule = authorization.BUILT_IN
    raise authorization.forbidden(context.user, call, reason)


async def _explain_failed_upgrade(reply: Reply) -> Answer:
    if reply.status < 400:
        raise Refusal(502, f"the Kubernetes API server answered {reply.status}, and opened no tunnel")
    if reply.content_type == "text/plain" and reply.status not in (429, 503):
        # The kubelet gives its reason as text, for example that the container has ended.
        reason = (await reply.read_chunk())[:_MAX_REASON_BYTES].decode(errors="replace").strip()
        raise Refusal(502, f"the pod's node opened no tunnel: {reason}")
    return await forwarder.read_answer(reply)
