"""Checks the JSON Schema of one of the admin's job rules, and compiles it for `rule_validator`. No I/O.

A compiled schema has no references, so nothing can be fetched and nothing recurses. Its patterns are RE2
programs, which match in linear time.
"""

import functools
import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import jsonschema
import re2

from paddle_core import schemas
from paddle_core.problems import FieldPath, InputError, Problem, quote, suggest
from paddle_core.schemas import Schema

MAX_SUBSCHEMAS = 1000
MAX_DEPTH = 32
MAX_BYTES = 64 * 1024
# What rules see of a job's metadata. The rest is the cluster's, and changes by itself.
METADATA = ("name", "generateName", "namespace", "labels", "annotations")
# Rules do not see these fields of the spec, so no rule can keep a job from stopping.
SWITCHES = ("kill", "suspend")

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_METASCHEMA = jsonschema.Draft202012Validator(jsonschema.Draft202012Validator.META_SCHEMA)
_PATTERN_BYTES = 256 * 1024
# A pattern counts as one more subschema for each this many instructions, which bounds the time to compile.
_INSTRUCTIONS_PER_SUBSCHEMA = 100

_DEFINITIONS = ("$defs", "definitions")
_ANNOTATIONS = ("title", "description", "$comment", "examples", "default", "deprecated")
_ASSERTIONS = (
    "type", "enum", "const", "multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum",
    "maxLength", "minLength", "maxItems", "minItems", "uniqueItems", "maxContains", "minContains",
    "maxProperties", "minProperties", "required", "dependentRequired",
)  # fmt: skip
_KEYWORDS = (
    *_ASSERTIONS, *_ANNOTATIONS, *_DEFINITIONS, "$ref", "pattern", "not", "if", "then", "else", "allOf",
    "anyOf", "oneOf", "properties", "patternProperties", "additionalProperties", "propertyNames",
    "dependentSchemas", "items", "prefixItems", "contains",
)  # fmt: skip
_ONLY_LOCAL = 'a rule can refer only to its own definitions, as in "#/$defs/NAME"'
_UNSUPPORTED = {
    "format": 'use "pattern"',
    "unevaluatedProperties": 'use "additionalProperties" or "propertyNames"',
    "unevaluatedItems": 'use "items"',
    "additionalItems": 'use "prefixItems" and "items"',
    "dependencies": 'use "dependentRequired" or "dependentSchemas"',
    "$schema": f'remove it; a rule is always read as "{_DIALECT}"',
    **dict.fromkeys(("$id", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef"), _ONLY_LOCAL),
}
_NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}


@dataclass(frozen=True)
class CompiledSchema:
    schema: Schema
    # The number of subschemas, with each reference expanded.
    size: int


# A change of a quota parses the same rules again.
@functools.lru_cache(maxsize=1024)
def compile_schema(text: str) -> CompiledSchema:
    """Compile a schema from its JSON text, or raise an InputError whose paths lead into the schema."""
    if len(text) > MAX_BYTES:
        raise InputError(Problem((), f"is larger than {MAX_BYTES // 1024} KiB"))
    root = json.loads(text)
    if root.get("$schema") in (_DIALECT, f"{_DIALECT}#"):
        del root["$schema"]
    compiler = _Compiler(root)
    schema = compiler.compile(root, (), _describe_visible_job(), ())
    for section in _DEFINITIONS:
        for name, definition in root.get(section, {}).items():
            if (section, name) not in compiler.checked:
                compiler.compile(definition, (section, name), {}, ())
    if not (compiler.problems or schema):
        compiler.problems.append(Problem((), "checks nothing, so every job would pass"))
    if compiler.problems:
        raise InputError(*dict.fromkeys(compiler.problems))
    return CompiledSchema(schema, compiler.size)


class _Compiler:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self.problems: list[Problem] = []
        self.size = 0
        # Several references may lead to one subschema, whose keywords need only one check.
        self.checked: set[FieldPath] = set()

    def compile(self, node: Any, path: FieldPath, shape: Schema, above: tuple[FieldPath, ...]) -> Schema:
        """Compile the subschema at `path`, which the subschemas at `above` have led to.

        `shape` is the TrainingJob's own schema for the value that it applies to, or empty if that is unknown.
        """
        self._count(1)
        if len(above) >= MAX_DEPTH:
            raise InputError(Problem(path, f"is nested more than {MAX_DEPTH} subschemas deep"))
        if isinstance(node, bool):
            # jsonschema reports no path for a field that `false` refuses.
            return {} if node else {"not": {}}
        if path not in self.checked and (faults := _check_keywords(node, path)):
            raise InputError(*dict.fromkeys([*self.problems, *faults]))
        self.checked.add(path)
        self._check_field_names(node, path, shape)
        above = (*above, path)

        def descend(value: Any, inner: Schema, *steps: str | int) -> Schema:
            return self.compile(value, (*path, *steps), inner, above)

        result: Schema = {}
        for key, value in node.items():
            match key:
                case "pattern":
                    result[key] = self._compile_pattern(value, (*path, key))
                case "not" | "if" | "then" | "else":
                    result[key] = descend(value, shape, key)
                case "items" | "contains":
                    result[key] = descend(value, shape.get("items", {}), key)
                case "additionalProperties" | "propertyNames":
                    result[key] = descend(value, {}, key)
                case "allOf" | "anyOf" | "oneOf" | "prefixItems":
                    inner = shape.get("items", {}) if key == "prefixItems" else shape
                    result[key] = [descend(item, inner, key, index) for index, item in enumerate(value)]
                case "dependentSchemas":
                    result[key] = {name: descend(item, shape, key, name) for name, item in value.items()}
                case "properties":
                    fields = shape.get("properties", {})
                    result[key] = {
                        name: descend(item, fields.get(name, {}), key, name) for name, item in value.items()
                    }
                case "patternProperties":
                    result[key] = {
                        self._compile_pattern(name, (*path, key, name)): descend(item, {}, key, name)
                        for name, item in value.items()
                    }
                case _ if key in _ASSERTIONS:
                    result[key] = value
        if "$ref" in node and (target := self._resolve(node["$ref"], (*path, "$ref"), above)):
            expanded = self.compile(self._root[str(target[0])][target[1]], target, shape, above)
            return result | {"allOf": [*result.get("allOf", ()), expanded]} if result else expanded
        return result

    def _count(self, subschemas: int) -> None:
        self.size += subschemas
        if self.size > MAX_SUBSCHEMAS:
            message = f"has more than {MAX_SUBSCHEMAS:,} subschemas, with its references and patterns counted"
            raise InputError(Problem((), message))

    def _resolve(self, reference: str, path: FieldPath, above: tuple[FieldPath, ...]) -> FieldPath | None:
        """Return the path of the definition that a reference names, or record why there is none."""
        match unquote(reference).split("/"):
            case ["#", section, escaped] if section in _DEFINITIONS:
                name, defined = escaped.replace("~1", "/").replace("~0", "~"), self._root.get(section, {})
                if name not in defined:
                    fault = f"{quote(name)} is not defined{suggest(name, defined)}"
                elif (section, name) in above:
                    fault = f"{quote(name)} refers to itself, and a rule cannot be recursive"
                else:
                    return section, name
            case _:
                fault = f"{quote(reference)} is not allowed: {_ONLY_LOCAL}"
        self.problems.append(Problem(path, fault))
        return None

    def _compile_pattern(self, pattern: str, path: FieldPath) -> Any:
        options = re2.Options()
        options.max_mem, options.never_capture, options.log_errors = _PATTERN_BYTES, True, False
        try:
            program = re2.compile(pattern, options)
        except re2.error as error:
            cause = quote(error.args[0].decode(errors="replace"))
            hint = 'RE2 has no lookaround or backreference; to forbid a match, use "not"'
            raise InputError(
                *self.problems, Problem(path, f"is not a pattern that RE2 accepts: {cause}. {hint}")
            ) from None
        self._count(program.programsize // _INSTRUCTIONS_PER_SUBSCHEMA)
        return program

    def _check_field_names(self, node: Schema, path: FieldPath, shape: Schema) -> None:
        """Find the fields that no job has. A rule about one would pass every job, or none."""
        if shape.get("additionalProperties") is not False:
            return
        places: list[tuple[FieldPath, str]] = [
            (("required", index), name) for index, name in enumerate(node.get("required", ()))
        ]
        for key in ("properties", "dependentRequired", "dependentSchemas"):
            places += (((key, name), name) for name in node.get(key, ()))
        for steps, name in places:
            if name not in (fields := shape["properties"]):
                hint = suggest(name, fields) or f"; the fields here are {', '.join(fields)}"
                self.problems.append(
                    Problem((*path, *steps), f"rules see no field {quote(name)} in this part of a job{hint}")
                )
                if len(self.problems) >= schemas.MAX_PROBLEMS:
                    raise InputError(*dict.fromkeys(self.problems))


def _check_keywords(node: Any, path: FieldPath) -> list[Problem]:
    """Check one subschema, without those inside it. JSON Schema itself would ignore an unknown keyword."""
    if not isinstance(node, dict):
        return [Problem(path, f"must be a schema, which is a mapping of keywords, not {quote(node)}")]
    problems = []
    for key in list(node)[: schemas.MAX_PROBLEMS]:
        if key in _UNSUPPORTED:
            fault = f"is not supported; {_UNSUPPORTED[key]}"
        elif key not in _KEYWORDS:
            fault = "unknown keyword" + (
                suggest(key, _KEYWORDS, 0.8) or '; the name of a field goes under "properties"'
            )
        elif key in _DEFINITIONS and path:
            fault = "must be at the top of the rule's schema"
        elif key in _NEEDS and _NEEDS[key] not in node:
            fault = f'has no effect without "{_NEEDS[key]}" beside it'
        elif key in ("type", "required", "dependentRequired") and not _holds_only_names(node[key]):
            # The metaschema would take quadratic time to say so.
            fault = "must list names; put a name in quotes if YAML reads it as something else"
        elif key == "if" and not node.keys() & {"then", "else"}:
            fault = 'has no effect without "then" or "else" beside it'
        else:
            continue
        problems.append(Problem((*path, key), fault))
    if problems:
        return problems
    shallow = {key: _without_subschemas(key, value) for key, value in node.items()}
    if error := jsonschema.exceptions.best_match(_METASCHEMA.iter_errors(shallow)):
        return [Problem((*path, *error.absolute_path), f"is not valid JSON Schema: {error.message[:200]}")]
    return []


def _holds_only_names(value: Any) -> bool:
    lists = value.values() if isinstance(value, dict) else [value]
    return all(isinstance(name, str) for names in lists if isinstance(names, list) for name in names)


def _without_subschemas(key: str, value: Any) -> Any:
    """Put `true` in the place of each subschema, since each is checked when its turn comes."""
    match key, value:
        case "allOf" | "anyOf" | "oneOf" | "prefixItems", list():
            return [True] if value else []
        case "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions", dict():
            return {}
        case "not" | "if" | "then" | "else" | "items" | "contains", _:
            return True
        case "additionalProperties" | "propertyNames", _:
            return True
    return value


@functools.cache
def _describe_visible_job() -> Schema:
    """The TrainingJob's schema, with only the fields that rules see."""
    job = schemas.load("trainingjob")
    fields = {name: field for name, field in job["properties"].items() if name != "status"}
    metadata, spec = fields["metadata"], fields["spec"]
    fields["metadata"] = metadata | {"properties": {name: metadata["properties"][name] for name in METADATA}}
    fields["spec"] = spec | {
        "properties": {name: field for name, field in spec["properties"].items() if name not in SWITCHES}
    }
    return job | {"properties": fields}
