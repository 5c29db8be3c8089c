"""Signs that a recorder stopped before it had finished its file. FFmpeg passes over these in silence."""

import os
import re
import struct
from pathlib import Path

_UNSET_SIZES = (0, 0xFFFFFFFF)
_LARGEST_OGG_PAGE = 65_307
_LARGEST_TAG = 1024


def wav_surplus(path: Path) -> int:
    """Bytes of sound beyond what a WAV file's header states; negative if some are missing. 0 for other files."""
    size = path.stat().st_size
    with open(path, "rb") as file:
        if not re.fullmatch(rb"RIFF....WAVE", file.read(12), re.DOTALL):
            return 0
        while len(chunk := file.read(8)) == 8:
            name, length = struct.unpack("<4sI", chunk)
            surplus: int = size - file.tell() - length
            file.seek(length + length % 2, os.SEEK_CUR)
            if name == b"data":
                if length in _UNSET_SIZES or 0 <= surplus < _LARGEST_TAG:
                    return 0
                following = file.read(8)
                is_chunk = re.match(rb"[\w ]{4}", following) and int.from_bytes(following[4:], "little") <= surplus
                return 0 if is_chunk or following.startswith(b"ID3") else surplus
    return 0


def ogg_is_unfinished(path: Path) -> bool:
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - _LARGEST_OGG_PAGE, 0))
        flags = re.findall(rb"OggS\x00([\x00-\x07])", file.read())
    return not (flags and flags[-1][0] & 4)
