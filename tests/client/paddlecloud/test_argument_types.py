"""An argument of the wrong type is an Error that names it, before anything is sent."""

import inspect

import pytest

import paddlecloud

CLASSES = [
    getattr(paddlecloud, name) for name in ("Client", "Job", "Sweep", "Files", "Secrets", "Tokens", "Admin")
]


def test_every_argument_of_every_public_method_is_checked():
    checked = 0
    for cls in CLASSES:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            parameters = [] if name[0] == "_" else list(inspect.signature(method).parameters.values())[1:]
            for parameter in parameters:
                if parameter.annotation in (bool, bool | None):
                    continue
                keyword, required = parameter.name, {}
                if parameter.kind is parameter.VAR_KEYWORD:
                    # These are the arguments of `submit`, which the method's body checks.
                    keyword = "gpus"
                    required = {one.name: "x" for one in parameters[:-1] if one.default is one.empty}
                with pytest.raises(paddlecloud.Error, match=f"^{keyword} must be .*, not object$"):
                    method(object.__new__(cls), **required, **{keyword: object()})
                checked += 1
    assert checked > 80


def test_the_message_says_what_is_expected():
    with pytest.raises(paddlecloud.Error, match=r"^entry must be str or None, not list$"):
        paddlecloud.Client.submit(None, entry=["python", "train.py"])
    with pytest.raises(paddlecloud.Error, match=r"^name must be str, not NoneType$"):
        paddlecloud.Client.job(None, None)
    with pytest.raises(paddlecloud.Error, match=r"^namespace must be"):
        paddlecloud.Client(namespace=1)
