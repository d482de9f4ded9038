"""Every operation declares its permission, and every front end goes through operations."""

import ast
import importlib
import inspect
from pathlib import Path
from types import SimpleNamespace

import pytest

import paddle_proxy
from paddle_core.accounts import Account
from paddle_proxy.accounts import tokens
from paddle_proxy.base.audit import AuditEntry
from paddle_proxy.base.calls import DEBUGGING, JOBS, READS, USERS, Call, Needs
from paddle_proxy.base.identities import Caller
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.policy import rules
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.server import router
from paddle_proxy.services import authorization, operations
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import REGISTRY, AsRequested, Permission
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.web.routes import Route

ROOT = Path(paddle_proxy.__file__).parent
FRONT_ENDS = sorted(
    path for name in ("api", "console", "kube", "web") for path in (ROOT / name).rglob("*.py")
)
TOKEN = tokens.mint("mallory", 3600, "")[1]


def label(operation):
    return f"{operation.__module__.rpartition('.')[2]}.{operation.__name__}"


def needing(*needs):
    found = [op for op, permission in REGISTRY.items() if getattr(permission, "needs", Needs.RULE) in needs]
    return sorted(found, key=label)


class RecordingLog:
    failing = False

    def __init__(self):
        self.lines = []

    def record(self, entry, status):
        self.lines.append((entry.call.verb, entry.call.resource, entry.allowed, status))


def context_for(caller, policy="", **options):
    """The state has only what authorization reads, so an operation that ran would fail on the rest."""
    account = Account("mallory", "id", "user", 0, tokens=(TOKEN,))
    state = SimpleNamespace(
        freshness=SimpleNamespace(require_fresh=lambda: None),
        accounts=SimpleNamespace(all={"mallory": account}, is_tenant=lambda _: True),
        policy=SimpleNamespace(current=SimpleNamespace(policy=Policy(rules.parse(policy)))),
    )
    return Context(
        state, Settings("dc", ROOT, 1), caller, AuditEntry(RecordingLog(), "", "POST", "/"), **options
    )


async def perform(operation, context):
    permission = REGISTRY[operation]
    known = {"namespace": "alice", "name": "x"}
    if isinstance(permission, AsRequested):
        resource = DEBUGGING[0] if operation.__name__ == "open_tunnel" else JOBS
        known["call"] = Call(permission.verbs[0], resource, "alice", "x", version="v1")
    result = operation(context, *map(known.get, list(inspect.signature(operation).parameters)[1:]))
    await (result if inspect.isawaitable(result) else result.__aenter__())


@pytest.mark.parametrize("operation", needing(Needs.RULE, Needs.RULE_SOMEWHERE), ids=label)
async def test_an_operation_refuses_a_user_whom_no_rule_allows_and_audits_its_verb_and_object(operation):
    context = context_for(Caller("mallory", TOKEN), in_browser=True)
    with pytest.raises(Refusal, match='"mallory" may not') as refused:
        await perform(operation, context)
    ((verb, resource, allowed, status),) = context.audit.log.lines
    assert (refused.value.code, allowed, status) == (403, False, 403)
    assert f"may not {verb} {resource}" in refused.value.message


@pytest.mark.parametrize(
    "operation", [op for op in needing(Needs.RULE) if getattr(REGISTRY[op], "also", ())], ids=label
)
async def test_an_operation_needs_every_permission_that_it_declares(operation):
    for verb, resource in REGISTRY[operation].also:
        place = "_cluster" if str(resource) in ("users", "policy") else "alice"
        policy = "".join(f"p, mallory, {where}, *, *, allow\n" for where in ("alice", "_cluster"))
        policy += f"p, mallory, {place}, {resource}, {verb}, deny\n"
        with pytest.raises(Refusal, match=f"may not {verb} {resource}"):
            await perform(operation, context_for(Caller("mallory", TOKEN), policy))


@pytest.mark.parametrize("operation", needing(Needs.RULE, Needs.RULE_SOMEWHERE, Needs.SIGN_IN), ids=label)
@pytest.mark.parametrize(
    "caller", [None, Caller("mallory", tokens.mint("mallory", 60, "")[1])], ids=["none", "revoked"]
)
async def test_an_operation_that_is_not_public_needs_a_credential_in_force(operation, caller):
    with pytest.raises(Refusal) as refused:
        await perform(operation, context_for(caller, "p, mallory, *, *, *, allow\n"))
    assert refused.value.code == 401


def test_only_these_operations_need_no_rule():
    assert [*map(label, needing(Needs.NOTHING))] == [
        "links.open_link", "sign_in.finish_oidc", "sign_in.log_in", "sign_in.redeem_password_link",
        "sign_in.request_password_reset", "sign_in.start_oidc", "sign_in.start_session", "sign_up.confirm",
        "sign_up.request_account", "sso_login.issue_token", "sso_login.list_flows",
        "sso_login.revoke_refresh_token", "sso_login.start_browser_flow", "sso_login.start_device_flow",
    ]  # fmt: skip
    others = [
        name
        for name in map(label, needing(Needs.SIGN_IN))
        if not name.startswith(("me.", "discovery.", "openapi."))
    ]
    assert others == ["files.check_workspace", "jobs.get_job_limits", "sign_in.renew_session"]


def test_nothing_can_be_registered_without_a_declared_permission():
    async def plain(context): ...

    table = PageTable()
    view = table.page("/new", operations.signed_in())(plain)
    for register in (
        lambda: operations.operation()(plain),
        lambda: Route("GET", "/new", plain),
        lambda: Route("GET", "/new", plain, plain),
        lambda: table.page("/new"),
        lambda: table.form(view, "/save", plain)(plain),
    ):
        with pytest.raises(TypeError):
            register()


@pytest.mark.parametrize("needs", [Needs.RULE, Needs.RULE_SOMEWHERE])
@pytest.mark.parametrize(("verb", "resource"), [("get", None), ("", USERS)])
def test_a_permission_that_needs_a_rule_must_say_which(needs, verb, resource):
    with pytest.raises(ValueError, match="must name a resource and a verb"):
        Permission(needs, verb, resource)


@pytest.mark.parametrize("needs", [Needs.RULE, Needs.RULE_SOMEWHERE, Needs.NOTHING])
def test_a_call_that_names_no_resource_is_denied_whatever_the_policy(needs):
    assert not authorization.decide(None, "admin", Call("get", needs=needs)).allowed


def test_every_route_that_changes_something_names_an_operation():
    changing = [route for route in router.ROUTES if route.method != "GET"]
    assert len(changing) > 70
    assert [route.path for route in changing if route.operation not in REGISTRY] == []
    assert [route.path for route in changing if route.is_form and route.verb in READS] == []


def test_only_these_routes_of_the_api_are_served_without_a_rule():
    def paths(needs):
        return {
            route.path
            for route in router.ROUTES
            if route.needs is needs and route.path.startswith("/paddle/")
        }

    sso = {f"/paddle/v1/sso{step}" for step in ("", "/authorize", "/device", "/revoke", "/token")}
    assert paths(Needs.NOTHING) == {"/paddle/v1/login", "/paddle/v1/shared", *sso}
    own = ("me", "logout", "me/tokens", "me/tokens/{id}", "me/password")
    assert paths(Needs.SIGN_IN) == {f"/paddle/v1/{path}" for path in own}


def test_no_front_end_reads_the_state_or_calls_a_service_that_is_not_an_operation():
    questions = {authorization.review, authorization.allowed_namespaces, operations.authorize}
    used = set()
    for path in FRONT_ENDS:
        module = importlib.import_module(".".join(path.relative_to(ROOT.parent).with_suffix("").parts))
        assert "context.state" not in path.read_text(), path
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Attribute(ast.Name(owner), name) if inspect.ismodule(vars(module).get(owner)):
                    used.add(id(value := getattr(vars(module)[owner], name, None)))
                case ast.Name(name):
                    value = vars(module).get(name)
                case _:
                    continue
            if inspect.isfunction(value) and value.__module__.startswith("paddle_proxy.services"):
                takes_context = "context" in inspect.signature(value).parameters
                assert not takes_context or value in REGISTRY or value in questions, (path, value)
    # The report of a draft's effect calls these two, so that it shows only what its caller may list.
    for_services = ["jobs.open_job_pages", "jobs.list_quotas"]
    # A sweep's table calls this one, so that it holds metrics only for a caller who may read the files.
    for_services.append("job_metrics.get_last_values")
    assert [label(operation) for operation in REGISTRY if id(operation) not in used] == for_services
    assert not any("context.state" in path.read_text() for path in (ROOT / "console").rglob("*.html"))
