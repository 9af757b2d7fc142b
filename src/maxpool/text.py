"""Turn the bytes of a text file into a string."""

from __future__ import annotations

# Numbers give chardet little evidence, so it chooses only among the encodings that editors,
# spreadsheets and shells write by default.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode_text(data: bytes, name: str) -> str:
    """Return the text in `data`. Raise a ValueError that mentions `name` if the data is binary.

    Pure ASCII is decoded without chardet, the encoding detector. Importing and running chardet
    would roughly double the time of a command that pools a text table.
    """
    if data.isascii() and b"\0" not in data:
        return data.decode("ascii")
    import chardet

    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    if encoding is None or "\0" in (text := data.decode(encoding, "replace")):
        raise ValueError(f"{name} is binary or damaged, not text")
    return text
