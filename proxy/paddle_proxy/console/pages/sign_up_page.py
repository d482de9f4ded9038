"""Getting an account or getting back into one: invitations, password resets and sign-up.

No answer here tells a stranger whether a name or an address has an account.
"""

from aiohttp import web

from paddle_proxy.accounts import tokens
from paddle_proxy.api import login_routes
from paddle_proxy.api.route_table import Route
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest, View, action, page
from paddle_proxy.console.pages import sign_in_page
from paddle_proxy.console.renderer import url
from paddle_proxy.mail import smtp
from paddle_proxy.services import password_links, sign_up

_ACCOUNTS_MAILED = 5

_RESET = """\
Someone asked to reset the password of your PaddleCloud account, {name}.
To choose a new one, open this link:

{link}

It works once, within an hour. If you did not ask, ignore this message.
"""
_CONFIRM = """\
Someone asked for a PaddleCloud account for this address.
To choose your name and password, open this link:

{link}

It works once, within an hour. If you did not ask, ignore this message.
"""
_KNOWN = """\
Someone asked for a PaddleCloud account for this address, which has one already.
If you have forgotten its name or password, go to:

{link}
"""


def _mailer(visit: PageRequest, *, to_sign_up: bool = False) -> smtp.Mailer:
    if to_sign_up and visit.console.sign_up == "off":
        raise Refusal(404, "sign-up is off here; ask an admin for an invitation")
    if visit.console.mailer is None:
        raise Refusal(404, "this site sends no mail; ask an admin for a link to choose a new password")
    return visit.console.mailer


def _admit_letter(visit: PageRequest) -> None:
    visit.state.require_ready()
    visit.state.letters.admit(visit.context.audit.source, "requests for mail from this address")


def new_password(visit: PageRequest) -> str:
    if visit.form.get("password") != visit.form.get("again"):
        raise Refusal(422, "the two passwords differ")
    return visit.form.get("password", "")


def _key(visit: PageRequest) -> str:
    """With scripts off, people paste the whole link."""
    return visit.field("key").rpartition("#")[2]


async def _password_form(visit: PageRequest) -> web.StreamResponse:
    return visit.show("choose", naming=False)


async def _set_password(visit: PageRequest) -> web.StreamResponse:
    password, key, audit = new_password(visit), _key(visit), visit.context.audit
    login_routes.admit(visit.context)
    text, token = sign_in_page.new_session(name := tokens.owner(key) or "")
    await password_links.redeem(visit.state, key, password, token)
    visit.state.sign_ins.take(audit.source, -1)
    audit.user = name
    return sign_in_page.welcome(
        visit, text, token, note=f"Your password is set. Your name for signing in is {name}."
    )


async def _reset_form(visit: PageRequest) -> web.StreamResponse:
    _mailer(visit)
    return visit.show("ask", signing_up=False)


async def _ask_for_reset(visit: PageRequest) -> web.StreamResponse:
    mailer, state, asked = _mailer(visit), visit.state, visit.field("who").lower()
    _admit_letter(visit)

    async def errand() -> None:
        found = (
            one for one in state.accounts.all.values() if one.email and asked in (one.name, one.email.lower())
        )
        for account in list(found)[:_ACCOUNTS_MAILED]:
            if target := await password_links.reset(state, account.name, account.email):
                letter = _RESET.format(name=account.name, link=visit.console.public_url + target)
                await mailer.send(account.email, "Reset your PaddleCloud password", letter)

    mailer.later(errand())
    return visit.go(url("next-step", after="reset"))


async def _sign_up_form(visit: PageRequest) -> web.StreamResponse:
    _mailer(visit, to_sign_up=True)
    return visit.show("ask", signing_up=True)


async def _sign_up(visit: PageRequest) -> web.StreamResponse:
    mailer, state, console = _mailer(visit, to_sign_up=True), visit.state, visit.console
    email = smtp.address(visit.field("who"))
    if not console.welcomes(email):
        raise Refusal(422, f"only addresses at {' or '.join(console.domains)} can sign up here")
    _admit_letter(visit)

    async def errand() -> None:
        # The link is made in any case, since that is what limits the mail to one address.
        if target := await sign_up.apply(state, email):
            known = sign_up.has_account(state, email)
            letter, link = (_KNOWN, url("reset")) if known else (_CONFIRM, target)
            await mailer.send(
                email, "Your PaddleCloud account", letter.format(link=console.public_url + link)
            )

    mailer.later(errand())
    return visit.go(url("next-step", after="sign-up"))


async def _confirm_form(visit: PageRequest) -> web.StreamResponse:
    _mailer(visit, to_sign_up=True)
    return visit.show("choose", naming=True)


async def _confirm(visit: PageRequest) -> web.StreamResponse:
    _mailer(visit, to_sign_up=True)
    state, name, password, audit = visit.state, visit.field("name"), new_password(visit), visit.context.audit
    state.require_ready()
    login_routes.admit(visit.context)
    waits = visit.console.sign_up == "approval"
    await (sign_up.confirm if waits else sign_up.enrol)(
        state, _key(visit), name, password, visit.console.welcomes
    )
    state.sign_ins.take(audit.source, -1)
    audit.name = name
    if waits:
        return visit.go(url("next-step", after="confirm"))
    text, token = sign_in_page.new_session(name)
    await state.accounts.update(name, lambda account: tokens.with_token(account, token))
    audit.user = name
    return sign_in_page.welcome(visit, text, token, note=f"Welcome, {name}. Your account is ready.")


async def _next_step(visit: PageRequest) -> web.StreamResponse:
    return visit.show("next_step", after=visit.query.get("after"))


def _open_form(path: str, view: View, act: View) -> tuple[Route, Route]:
    shown = page(path, view, needs=Needs.NOTHING)
    return shown, action("", act, shown, view)


ROUTES = (
    page("/next-step", _next_step, "after", needs=Needs.NOTHING),
    *_open_form("/password", _password_form, _set_password),
    *_open_form("/reset", _reset_form, _ask_for_reset),
    *_open_form("/sign-up", _sign_up_form, _sign_up),
    *_open_form("/confirm", _confirm_form, _confirm),
)
