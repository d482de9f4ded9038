"""Converts the scripts that a shell or the kernel would misread because they were saved on Windows."""

_SHELL_SUFFIXES = (".sh", ".bash")
# A larger file is a program or an archive, whatever it starts with.
_MAX_SCRIPT_BYTES = 2 * 2**20


def may_be_script(name: str, size: int, *, executable: bool) -> bool:
    return (executable or name.endswith(_SHELL_SUFFIXES)) and size <= _MAX_SCRIPT_BYTES


def convert(name: str, data: bytes) -> bytes:
    """Return a script with no byte order mark and the line endings of Linux, and any other file as it is."""
    text = data.removeprefix(b"\xef\xbb\xbf")
    if not (name.endswith(_SHELL_SUFFIXES) or text.startswith(b"#!")) or b"\0" in text:
        return data
    return text.replace(b"\r\n", b"\n") if text.partition(b"\n")[0].endswith(b"\r") else text
