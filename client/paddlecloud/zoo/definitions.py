"""Reads a model definition without running it, to find its framework and the names that it lacks.

Whatever cannot be told from the text alone is left to the runner, which imports the file in the job.
"""

import ast
import re
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from paddle_core import frameworks
from paddle_core.problems import quote, suggest
from paddle_core.zoo_commands import EVALUATE, PREDICT, TRAIN
from paddlecloud.errors import Invalid, Problem
from paddlecloud.jobs import packages
from paddlecloud.jobs.drafts import NOTHING_SUBMITTED
from paddlecloud.jobs.packages import Package
from paddlecloud.zoo.arguments import refuse

_REQUIRED = {TRAIN: ("loss", "optimizer", "feed"), EVALUATE: ("loss", "feed"), PREDICT: ("feed",)}
_READER = "custom_data_reader"
_FRAMEWORK_OF = {
    **dict.fromkeys(("tensorflow", "keras", "tf_keras"), frameworks.TENSORFLOW),
    **dict.fromkeys(("torch", "torchvision"), frameworks.PYTORCH),
}
# With one of these, a module may have names that its text does not show.
_DYNAMIC_NAMES = {"globals", "locals", "vars", "exec", "setattr", "__getattr__"}
_LABELS = re.compile(r"labels?|targets?|y|y_true")
_PREDICTIONS = re.compile(r"predictions?|preds?|outputs?|out|logits|inputs?|y_pred|y_hat")


@dataclass(frozen=True)
class Definition:
    framework: str
    # Whether the file may define a reader, which gives the data's argument a meaning of its own.
    may_read_data: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Module:
    path: PurePosixPath
    tree: ast.Module
    names: frozenset[str]
    is_dynamic: bool


def inspect(zoo: Package, model_def: str, mode: str, framework: str | None) -> Definition:
    """Refuse a definition that is sure to fail. `framework` is the user's own choice, if there is one."""
    path, function = _find_file(zoo, model_def)
    try:
        module = _parse(zoo, path)
    except SyntaxError as error:
        if framework:
            return Definition(framework, may_read_data=True)
        place = (str(zoo.folder / path), error.lineno or 0, error.offset or 0, (error.text or "").rstrip())
        advice = "if only the image's later Python can read this file, name the framework"
        raise Invalid(f"{NOTHING_SUBMITTED}; {advice}", [Problem(error.msg, "", *place)]) from None
    if not module.is_dynamic:
        _require_names(zoo, module, function, mode)
    return Definition(
        framework or _find_framework(zoo, module),
        may_read_data=module.is_dynamic or _READER in module.names,
        warnings=() if mode == PREDICT else tuple(_check_loss(zoo, module)),
    )


def _find_file(zoo: Package, model_def: str) -> tuple[PurePosixPath, str]:
    *steps, function = model_def.split(".")
    if not (steps and all(steps) and function.isidentifier()) or "/" in model_def or function == "py":
        raise refuse(
            "model_def",
            f"write {quote(model_def)} as MODULE.FUNCTION; for custom_model in mnist/cnn.py,"
            " that is mnist.cnn.custom_model",
        )
    if path := _find_module(zoo, steps):
        return path, function
    if _find_module(zoo, [*steps, function]):
        raise refuse("model_def", f"{quote(model_def)} is a module; add the function that returns the model")
    file = "/".join(steps) + ".py"
    if (zoo.folder / file) in zoo.folder.rglob("*.py"):
        raise refuse("model_def", packages.script_fault(zoo, file))
    modules = [".".join(item.target)[:-3] for item in zoo.files if item.target[-1].endswith(".py")]
    namesakes = [name for name in modules if name.rpartition(".")[2] == steps[-1]]
    advice = f"; did you mean {quote(namesakes[0])}?" if namesakes else suggest(".".join(steps), modules)
    raise refuse("model_def", f"{zoo.folder} holds no file {quote(file)}{advice}")


def _find_module(zoo: Package, steps: list[str]) -> PurePosixPath | None:
    """The zoo's upload may hold a link to a folder, so the disk is asked and not the list of its files."""
    stem = "/".join(steps)
    files = (f"{stem}/__init__.py", f"{stem}.py") if steps else ()
    return next((PurePosixPath(file) for file in files if not packages.script_fault(zoo, file)), None)


def _parse(zoo: Package, path: PurePosixPath) -> _Module:
    source = b"".join(zoo.side.read(path.parts))
    try:
        # Python warns of such things as a bad escape, and the SDK prints nothing.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            symbols = symtable.symtable(ast.unparse(tree), str(path), "exec").get_symbols()
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(f"cannot be read as Python: {error}") from None
    names = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    is_dynamic = bool(names & _DYNAMIC_NAMES)
    for node in ast.walk(tree):
        match node:
            case ast.Global(declared):
                names.update(declared)
            case ast.alias("*"):
                is_dynamic = True
            case ast.Name(name) if name in _DYNAMIC_NAMES:
                is_dynamic = True
    return _Module(path, tree, frozenset(names), is_dynamic)


def _require_names(zoo: Package, module: _Module, function: str, mode: str) -> None:
    file, problems = zoo.folder / module.path, []
    if function not in module.names:
        fault = f"{file} defines no {quote(function)}{suggest(function, module.names)}"
        problems.append(Problem(fault, argument="model_def"))
    for name in _REQUIRED[mode]:
        if name not in module.names:
            fault = f"defines no function {quote(name)}, which {mode} needs{suggest(name, module.names)}"
            problems.append(Problem(fault, file=str(file)))
    if problems:
        raise Invalid(NOTHING_SUBMITTED, problems)


def _check_loss(zoo: Package, module: _Module) -> Iterator[str]:
    """Warn of a loss in PyTorch's own order, which may train a wrong model with no error."""
    for node in module.tree.body:
        match node:
            case ast.FunctionDef("loss", ast.arguments(args=[ast.arg(first), ast.arg(second), *_])):
                if _PREDICTIONS.fullmatch(first) and _LABELS.fullmatch(second):
                    yield (
                        f"{zoo.folder / module.path}:{node.lineno}: loss gets the labels first;"
                        f" did you mean loss({second}, {first})?"
                    )


def _find_framework(zoo: Package, module: _Module) -> str:
    """The nearest imports decide: the file's own, and failing those, the imports of the zoo's modules."""
    level, seen, found = [module], {module.path}, set[str]()
    while level and not found:
        imports = [(each.path.parent, steps) for each in level for steps in _list_imports(each)]
        found = {_FRAMEWORK_OF[steps[0]] for _, steps in imports if steps[0] in _FRAMEWORK_OF}
        paths = {_find_module(zoo, [*top, *steps]) for own, steps in imports for top in ((), own.parts)}
        level = []
        for path in sorted(path for path in paths if path and path not in seen):
            seen.add(path)
            try:
                level.append(_parse(zoo, path))
            except SyntaxError:
                continue
    if len(found) != 1:
        which = "both TensorFlow and PyTorch" if found else "neither TensorFlow nor PyTorch"
        raise refuse("framework", f"{zoo.folder / module.path} imports {which}; give tensorflow or pytorch")
    return found.pop()


def _list_imports(module: _Module) -> Iterator[list[str]]:
    """Yield each dotted name that may be a module, with relative imports resolved."""
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(module.path.parts[: -node.level]) if node.level else []
            base += node.module.split(".") if node.module else []
            yield from filter(None, [base, *([*base, alias.name] for alias in node.names)])
