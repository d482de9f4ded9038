"""Starts `paddlectl` as a process of its own."""

import atexit
import gc

# A command keeps most of the 30,000 or so objects that it makes, so looking for garbage among them is wasted.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(program: str | None = None) -> None:
    """Run the command line, with a garbage collector that is set for a short life."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python would otherwise search every module for garbage as it exits.
    atexit.register(gc.freeze)

    from paddlectl import cli

    cli.main(prog_name=program)


if __name__ == "__main__":
    main("paddlectl")
