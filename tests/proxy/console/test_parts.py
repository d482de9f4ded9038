"""The console's parts that need no cluster."""

import ssl
from urllib.parse import unquote

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from paddle_core import documents, job_status, limits, yaml_writer
from paddle_core.accounts import Account
from paddle_proxy import cli
from paddle_proxy.accounts import tokens
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import editor, page_request, renderer, size_plot
from paddle_proxy.mail import smtp
from paddle_proxy.policy import amendments
from tests.support import mailboxes

MAIL = ["--public-url=https://a.example.com", "--mail-from=a@example.com"]


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--public-url=http://a.example.com"], "must be https://HOST"),
        (["--public-url=https://a.example.com/paddle?a"], "the path must be like /paddle"),
        (["--public-url=https://a.example.com/a", "--path-prefix=/b"], "but --path-prefix is /b"),
        (["--path-prefix=/console/a"], "which the proxy serves itself"),
        (["--sign-up=approval"], "needs --smtp-url"),
        ([*MAIL, "--smtp-url=smtp://mail", "--sign-up=open"], "anyone could use the cluster"),
        ([*MAIL, "--smtp-url=smtp://mail", "--sign-up-domain=*.example.com"], "one whole domain"),
        (["--smtp-url=smtp://mail"], "needs --smtp-url, --mail-from and --public-url"),
        ([*MAIL, "--smtp-url=mail:25"], "must be smtp://"),
        ([*MAIL, "--smtp-url=smtp://me:SECRET@mail"], "password in --smtp-password-file"),
        ([*MAIL, "--smtp-url=smtp+plain://me@mail", f"--smtp-password-file={__file__}"], "without TLS"),
        (["--oidc-client-id=a"], "needs --oidc-client-id, --oidc-issuer and --public-url"),
        ([f"--public-ca-file={__file__}"], "PEM certificates and no key"),
    ],
)
def test_flags_that_do_not_fit_are_refused_at_the_start(flags, why, tmp_path):
    needed = [f"--storage-dir={tmp_path}", f"--tls-cert={__file__}", f"--tls-key={__file__}"]
    result = CliRunner().invoke(cli.main, ["serve", *needed, *flags])
    assert result.exit_code == 2 and why in result.output and "SECRET" not in result.output


@pytest.mark.parametrize(
    ("theirs", "ours", "spoil", "fault"),
    [
        ("smtps", "smtps", "", ""),
        ("smtp+plain", "smtp+plain", "", ""),
        ("smtp+plain", "smtp", "", "does not offer STARTTLS"),
        ("smtp", "smtp", "trust", "certificate that is not trusted"),
        ("smtp", "smtp", "password", "does not accept the proxy's name and password"),
    ],
)
async def test_mail_goes_only_as_safely_as_was_asked(tmp_path, caplog, theirs, ours, spoil, fault):
    with mailboxes.running(tmp_path, theirs) as mailbox:
        tls = ssl.create_default_context(cafile=None if spoil == "trust" else mailbox.ca_file)
        if spoil == "password":
            mailbox.password_file.write_text("a wrong SECRET")
        signing = () if ours == "smtp+plain" else (mailboxes.USER, mailbox.password_file)
        mailer = smtp.Mailer(smtp.Server(ours, "127.0.0.1", mailbox.port, tls, *signing), mailboxes.SENDER)
        said = await mailer.send("a@example.com", "Hello", f"{'SECRET' * 30}\n")
    assert (fault in said) if fault else not said
    assert [text.strip() for text in mailbox.of("a@example.com")] == ([] if fault else ["SECRET" * 30])
    assert "SECRET" not in said + caplog.text


def test_sign_ins_make_room_for_themselves_and_own_tokens_do_not():
    account = Account("carol", "1", "user", 0)
    made = [tokens.mint("carol", 60, tokens.CONSOLE_NOTE)[1] for _ in range(tokens.MAX_SESSIONS + 1)]
    own = [tokens.mint("carol", 60, f"{tokens.OWN_NOTE}{n}")[1] for n in range(tokens.MAX_OWN + 1)]
    for token in (*own[:-1], *made):
        account = tokens.with_token(account, token)
    assert account.tokens == (*own[:-1], *made[1:])
    with pytest.raises(Refusal, match="revoke one first"):
        tokens.with_token(account, own[-1])


TEXTS = st.text() | st.from_regex(r"[-+]?[._0-9exXob:]{1,6}|[yYnN~]|on|null|( |a|\n){1,5}", fullmatch=True)


@given(st.lists(TEXTS, max_size=8))
def test_written_yaml_reads_back_as_it_was(texts):
    assert documents.read_yaml(yaml_writer.dump({"a": texts}).encode())[0].value == {"a": texts}


@pytest.mark.parametrize(
    "text",
    [
        limits.shipped_text(),
        "\ufeffformat: 1 # kept\r\nnamespaces:   # ours\r\n"
        "    other:\r\n        quota: {gpus: 1}  # theirs\r\n",
        "format: 1 # kept\nnamespaces:\n  '1e3':\n    job: {trainers: 2}\n    quota: {pods: 5}\n"
        "  other: {}\ndefault: {}",
        '{"format": 1, "namespaces": {"other": {"quota": {"gpus": 1}}}}',
    ],
)
def test_a_quota_is_set_and_cleared_and_all_else_stays(text):
    before, changed = limits.parse(text), amendments.with_quota(text, "1e3", {"gpus": 3, "memory": "1Gi"})
    after, cleared = limits.parse(changed), limits.parse(amendments.with_quota(changed, "1e3", {}))
    assert amendments.own_limits(changed, "1e3")["quota"] == {"gpus": 3, "memory": "1Gi"}
    assert (after.of("1e3").quota.amounts.gpus, cleared.of("1e3").quota) == (3, before.default.quota)
    for one in (after, cleared):
        assert (one.default, one.of("other"), one.of("1e3").job) == (
            before.default,
            before.of("other"),
            before.of("1e3").job,
        )
    assert changed.count("#") == text.count("#")


LINES = st.lists(st.sampled_from("abcdef"), min_size=1, max_size=30)


@given(LINES, LINES)
def test_a_difference_holds_all_that_it_takes_to_get_from_one_text_to_the_other(old, new):
    found = editor.difference("\r\n".join(old), "\n".join(new) + "\n")
    removed = {one.number for one in found if one.kind == "removed" and old[one.number - 1] == one.text}
    rebuilt = [line for number, line in enumerate(old, 1) if number not in removed]
    for one in found:
        if one.kind == "added":
            rebuilt.insert(one.number - 1, one.text)
    assert rebuilt == new and bool(found) == (old != new)


def test_the_plot_runs_to_now_or_to_the_jobs_end():
    sizes = [
        {"time": f"1970-01-01T00:00:{at}Z", "trainers": count} for at, count in ((10, 2), (20, 4), (30, 0))
    ]
    running, ended = (
        size_plot.plot(job_status.read({"status": {"sizes": sizes[:2]}}), 50),
        size_plot.plot(
            job_status.read({"status": {"sizes": sizes, "completionTime": sizes[-1]["time"]}}), 999
        ),
    )
    assert [(step.left, step.width, step.top) for step in running.steps] == [(0, 25, 50), (25, 75, 0)]
    assert [(step.left, step.width, step.top) for step in ended.steps] == [
        (0, 50, 50),
        (50, 50, 0),
        (100, 0, 100),
    ]
    assert (running.seconds, ended.seconds, size_plot.plot(job_status.Status(), 0)) == (40, 20, None)


@pytest.mark.parametrize(("note", "shown"), [("a b" * 400, "a b" * 400), ("谢" * 500, "谢" * 266 + "...")])
def test_a_note_that_overfills_its_cookie_is_cut_between_letters_and_says_so(note, shown):
    assert unquote(page_request._escape_note(note), errors="strict") == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Run `logs <b>` & go.", "Run <code>logs &lt;b&gt;</code> &amp; go."),
        ("Cut at `<i>", "Cut at `&lt;i&gt;"),
    ],
)
def test_a_command_in_a_message_is_shown_as_code_and_stays_text(text, shown):
    assert renderer._environment().get_template("macros.html").module.message(text) == shown
