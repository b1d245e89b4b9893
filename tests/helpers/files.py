"""Folders, their bytes, and archives."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
# What released versions wrote. Never regenerate them.
VERSION1, VERSION2 = REPOSITORY / "tests/version1", REPOSITORY / "tests/version2"


def zip_of(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def rar_of(members):
    """A RAR 4 archive of stored, uncompressed members."""

    def block(kind, flags, body):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    data = b"Rar!\x1a\x07\x00" + block(0x73, 0, bytes(6))
    for name, content in members.items():
        sizes = len(content), len(content), 3, zlib.crc32(content), 0, 20, 0x30, len(name), 0o100644
        data += block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *sizes) + name.encode()) + content
    return data + block(0x7B, 0x4000, b"")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def contents(folder):
    """Every file's bytes, and every empty folder, by relative path."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


def files_in(folder):
    """The bytes of every file that holds any, by relative path."""
    return {name: data for name, data in contents(folder).items() if data}
