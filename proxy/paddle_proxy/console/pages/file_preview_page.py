"""Shows a text file or an image. Text is escaped, and no format that can hold a script is served."""

import re

from aiohttp import web

from paddle_core import file_paths, formatting
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.pages import files_page
from paddle_proxy.services import files
from paddle_proxy.services.operations import signed_in
from paddle_proxy.web import streaming

MAX_TEXT_BYTES = 256 * 1024
MAX_IMAGE_BYTES = 32 * 2**20
# An image's type comes from its first bytes, never from its name. SVG is text, and is shown as that.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
_SIGNATURE_BYTES = 12

table = PageTable()


@table.page("/files/preview", signed_in(), "namespace", "path")
async def _preview_page(page: PageRequest) -> web.StreamResponse:
    namespace, path = files_page.shown_namespace(page), files_page.current_path(page)
    async with files.open_file(page.context, namespace, path) as file:
        start = await file.read_start(MAX_TEXT_BYTES)
    is_image = bool(_image_type(start))
    return page.render(
        "file_preview",
        place=namespace,
        path=path,
        file=file,
        download=files_page.transfer_url(namespace, "content", path=path),
        is_image=is_image,
        text=None if is_image or b"\0" in start else _to_text(start),
        most=MAX_IMAGE_BYTES if is_image else MAX_TEXT_BYTES,
    )


@table.page("/files/image", signed_in(), "namespace", "path")
async def _image(page: PageRequest) -> web.StreamResponse:
    namespace, path = files_page.shown_namespace(page), files_page.current_path(page)
    async with files.open_file(page.context, namespace, path) as file:
        if not (kind := _image_type(await file.read_start(_SIGNATURE_BYTES))):
            raise Refusal(415, "the file is not a PNG, JPEG, GIF or WebP image")
        if file.size > MAX_IMAGE_BYTES:
            raise Refusal(413, f"the image is over {file_paths.show_size(MAX_IMAGE_BYTES)}; download it")
        headers = {"Content-Type": kind, "Content-Disposition": "inline", "Content-Length": str(file.size)}
        return await streaming.send_download(page.request, await file.read(0, file.size), headers)


def _image_type(start: bytes) -> str:
    return next(
        (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), ""
    )


def _to_text(data: bytes) -> str:
    return formatting.escape_controls(data.decode("utf-8-sig", "replace"), keep="\r\n\t")
