"""Read a call's arguments and its result as text, and find the gist of the result: all but its noise."""

import re

from ormsgpack import unpackb
from pydantic_core import to_json
from xxhash import xxh3_64_intdigest

from guard._evidence.fingerprint import Content, fingerprint
from guard._evidence.noise import without_noise

_NOISY_TYPES = re.compile(rb"(?:datetime|time|timedelta|UUID).{16}", re.DOTALL)
_SLEEP = re.compile(r"sleep\W{1,6}(?:seconds\W{1,3})?[0-9]", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"""(://[^\s/:@]{0,256}:)[^\s@]{1,256}@(?:[^\s/"',]{0,256}@)?""")


def gist(digest: str, content: Content) -> tuple[str, int]:
    """Return the digest and the size in bytes of a value less its noise. With none, the digest is its own."""
    text = as_text(content)
    quiet = without_noise(text)
    return digest if quiet is text else fingerprint(quiet), size(quiet)


def size(content: Content) -> int:
    return len(content) if isinstance(content, bytes) or content.isascii() else len(content.encode())


def sleeps(arguments: Content) -> bool:
    return bool(_SLEEP.search(as_text(arguments)))


def preview(arguments: Content, characters: int) -> str:
    """Return the start of the arguments, less the password of any URL."""
    return _URL_PASSWORD.sub(r"\1***@", as_text(arguments)[: characters + 1000])[:characters]


def as_text(content: Content) -> str:
    """Return text as it is, and any other value as JSON with sorted keys."""
    if isinstance(content, str):
        return content
    plain = unpackb(content, ext_hook=_hash_as_text)
    try:
        return plain if isinstance(plain, str) else to_json(plain).decode()
    except ValueError:  # bytes that are not UTF-8
        return to_json(plain, bytes_mode="base64").decode()


def _hash_as_text(tag: int, tagged_hash: bytes) -> str:
    """Spell the hash of a time or a UUID as an id, which is noise, and any other as a plain number."""
    number = xxh3_64_intdigest(tagged_hash)
    return f"0x{number:016x}" if _NOISY_TYPES.fullmatch(tagged_hash) else str(number)
