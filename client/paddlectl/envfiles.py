"""A user's file of KEY=VALUE lines."""

from paddle_core import env_files
from paddle_core.problems import InputError
from paddlectl.errors import Failure
from paddlectl.local_files import Source


def parse(source: Source) -> dict[str, str]:
    try:
        return env_files.parse(source.text)
    except InputError as error:
        raise Failure(f"{source.name}:{error.problems[0].line}: {error.problems[0].message}") from None
