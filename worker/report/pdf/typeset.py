"""Turns the report's content into a PDF. The content reaches Typst as data, never as markup."""

import base64
import io
import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import typst
from PIL import Image

FOLDER = Path(__file__).parent
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""They have no glyph, or would turn the text after them around."""


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return _CONTROLS.sub(" ", value.replace("\r\n", "\n"))
    if isinstance(value, Mapping):
        return {key: _printable(each) for key, each in value.items()}
    return [_printable(each) for each in value] if isinstance(value, list | tuple) else value


def _svg(picture: Image.Image) -> bytes:
    """Files that are given to Typst in memory must be text. The JPEG goes into the PDF as it is."""
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=88, subsampling="4:4:4")
    size = f'width="{picture.width}" height="{picture.height}"'
    data = base64.b64encode(jpeg.getvalue()).decode()
    image = f'<image {size} href="data:image/jpeg;base64,{data}"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{image}</svg>'.encode()


def typeset(
    template: str, content: Mapping[str, Any], pictures: Mapping[str, Image.Image]
) -> bytes:
    """`template` names a file here, which finds content.json and each picture's SVG beside it."""
    files: Any = {
        "main.typ": (FOLDER / template).read_bytes(),
        "parts.typ": (FOLDER / "parts.typ").read_bytes(),
        "content.json": json.dumps(_printable(content)).encode(),
        **{f"{name}.svg": _svg(picture) for name, picture in pictures.items()},
    }
    return typst.compile(files, root=FOLDER, font_paths=_fonts(), pdf_tags=False)
