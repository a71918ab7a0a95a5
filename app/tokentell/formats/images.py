"""An image's size, read from its header. Links are never followed."""

import base64
import binascii
import io
import re
import warnings

from tokentell.conversation import Image
from tokentell.errors import Uncountable
from tokentell.formats.image_headers import bare_header

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_LINK = re.compile("https?://", re.IGNORECASE)
_DATA_URL = re.compile("data:[^,]*?(;base64)?,", re.IGNORECASE)

# Only headers are read, so a large size costs no memory.
warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")


def image_at(url: str) -> Image:
    if _LINK.match(url):
        return Image(link=url)
    head = _DATA_URL.match(url)
    if not head:
        raise Uncountable("its URL is neither a data: URL nor an http(s) link")
    data = url[head.end() :].encode()
    if b"%" in data:  # as quoted-printable: urllib's unquote takes 200 bytes of memory for each escape
        data = binascii.a2b_qp(data.replace(b"=", b"=3D").replace(b"%", b"="))
    return inline_image(_decode_base64(data) if head[1] else data)


def image_in_base64(text: str) -> Image:
    return inline_image(_decode_base64(text.encode()))


def _decode_base64(data: bytes) -> bytes:
    try:
        return base64.urlsafe_b64decode(data + b"==")  # takes both alphabets, padded or not
    except ValueError:
        raise Uncountable("its data is not base64") from None


def inline_image(data: bytes) -> Image:
    import PIL.Image  # slow to import, and most commands never see an image

    try:
        with PIL.Image.open(io.BytesIO(bare_header(data)), formats=_FORMATS) as image:
            size, media_type = image.size, f"image/{image.format}".lower()
    except PIL.Image.DecompressionBombError:
        raise Uncountable("it has more pixels than an engine will decode") from None
    except (OSError, ValueError):
        raise Uncountable("it is not a readable PNG, JPEG, GIF or WebP image") from None
    if _is_cut_short(data, media_type):
        raise Uncountable("the image is cut short")
    return Image(data, media_type, size)


def _is_cut_short(data: bytes, media_type: str) -> bool:
    if media_type == "image/png":
        return data.rfind(b"IEND") < 0
    return media_type == "image/jpeg" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
