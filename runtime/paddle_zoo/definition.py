"""Loads the user's model definition from the model zoo."""

from __future__ import annotations

import difflib
import functools
import importlib.util
import inspect
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterable, Mapping, Sequence

from paddle_zoo.errors import ZooError, summarize
from paddle_zoo.settings import Settings

# ElasticDL's files import each other by this name, whatever the zoo's folder is called in a job.
_ZOO_PACKAGE = "model_zoo"
_ARGUMENTS = {
    "loss": ("labels", "predictions"),
    "feed": ("records", "mode", "metadata"),
    "eval_metrics_fn": (),
}
_REQUIRED_FUNCTIONS = {
    "train": ("loss", "optimizer", "feed"),
    "evaluate": ("loss", "feed"),
    "predict": ("feed",),
}


@dataclass(frozen=True)
class ModelDefinition:
    """The user's functions, none of which has been called. `model` already has its --model_params."""

    module: ModuleType
    model: Callable[[], Any]
    loss: Callable[..., Any]
    optimizer: Callable[..., Any]
    feed: Callable[..., Any]
    eval_metrics_fn: Callable[..., Any] | None
    callbacks: Callable[..., Any] | None
    custom_data_reader: Callable[..., Any] | None


def find_model_file(settings: Settings) -> Path:
    """Returns the file that --model_def names, without importing anything."""
    return _find_file(settings.model_zoo, "model_def", settings.model_def)


def load_definition(settings: Settings) -> ModelDefinition:
    module = _import_module(settings.model_zoo, "model_def", settings.model_def)
    model = _get_function(module, "model_def", settings.model_def)
    _check_call(model, settings.model_def, (), settings.model_params)
    functions: dict[str, Any] = {}
    for flag in ("loss", "optimizer", "feed", "eval_metrics_fn", "callbacks", "custom_data_reader"):
        name = getattr(settings, flag)
        source = _import_module(settings.model_zoo, flag, name) if "." in name else module
        is_required = flag in _REQUIRED_FUNCTIONS[settings.command] or name != flag
        is_defined = getattr(source, name, None) is not None
        functions[flag] = _get_function(source, flag, name) if is_required or is_defined else None
        if functions[flag] is not None and flag in _ARGUMENTS:
            _check_call(functions[flag], name, _ARGUMENTS[flag], {})
    return ModelDefinition(module, functools.partial(model, **settings.model_params), **functions)


def _find_file(model_zoo: Path, flag: str, dotted_name: str) -> Path:
    if not model_zoo.is_dir():
        raise ZooError(f"--model_zoo: {model_zoo} is not a folder")
    *modules, _ = parts = dotted_name.split(".")
    if not modules or not all(parts) or "/" in dotted_name or parts[-1] == "py":
        raise ZooError(
            f"--{flag} {dotted_name} must be a module and a name in it, "
            "such as mnist.cnn.custom_model for custom_model in mnist/cnn.py"
        )
    stem = model_zoo.joinpath(*modules)
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if path.is_file():
            return path
    known = (path.relative_to(model_zoo) for depth in ("*.py", "*/*.py") for path in model_zoo.glob(depth))
    missing = "/".join(modules) + ".py"
    raise ZooError(
        f"--{flag} {dotted_name}: {model_zoo} has no {missing}{_suggest(missing, map(str, known))}"
    )


def _import_module(model_zoo: Path, flag: str, dotted_name: str) -> ModuleType:
    path, name = _find_file(model_zoo, flag, dotted_name), dotted_name.rpartition(".")[0]
    if str(model_zoo) not in sys.path:
        sys.path.insert(0, str(model_zoo))
    top_name = name.partition(".")[0]
    if not any((model_zoo / entry).exists() for entry in (_ZOO_PACKAGE, f"{_ZOO_PACKAGE}.py")):
        spec = ModuleSpec(_ZOO_PACKAGE, None)
        spec.submodule_search_locations = [str(model_zoo)]
        sys.modules.setdefault(_ZOO_PACKAGE, importlib.util.module_from_spec(spec))
    try:
        top = importlib.import_module(top_name)
        # A file may import its neighbours, as a script does. Any earlier, mnist/mnist.py would hide mnist/.
        sys.path.append(str(path.parent))
        places = getattr(top, "__path__", None) or [getattr(top, "__file__", None) or ""]
        is_shadowed = not any(model_zoo in Path(place).parents for place in places)
        module = top if is_shadowed else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        advice = ""
        if isinstance(error, ModuleNotFoundError):
            is_elasticdl = (error.name or "").startswith("elasticdl")
            advice = "; import Mode from paddle_job" if is_elasticdl else "; list it in --requirements"
        raise ZooError(f"{path.name} could not be imported: {summarize(error)}{advice}") from error
    if is_shadowed:
        raise ZooError(f"--{flag} {dotted_name}: Python has another module named {top_name}; rename yours")
    return module


def _get_function(module: ModuleType, flag: str, dotted_name: str) -> Callable[..., Any]:
    name, file = dotted_name.rpartition(".")[2], Path(module.__file__ or "").name
    function: Callable[..., Any] | None = getattr(module, name, None)
    if function is None:
        known = [key for key, value in vars(module).items() if callable(value)]
        raise ZooError(f"{file} defines no {name}, which --{flag} names{_suggest(name, known)}")
    if not callable(function):
        raise ZooError(f"{name} in {file} must be a function or a class, not {type(function).__name__}")
    return function


def _check_call(function: Any, name: str, arguments: Sequence[str], keywords: Mapping[str, Any]) -> None:
    """Python would report a wrong signature at the runner's line, and only once training had begun."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
    except TypeError as error:
        raise ZooError(f"cannot call {name}({', '.join([*arguments, *keywords])}): {error}") from None
    except ValueError:
        pass  # A built-in function may have no signature.


def _suggest(name: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(name, list(known), 1))
