"""Random edits of a file's bytes, tokens and lines, and of the members of a zip archive."""

import io
import re
import zipfile
from random import Random

_TOKEN = re.compile(rb'"[^"\n]{0,20}"|[-+]?[0-9][0-9.eE]*|[A-Za-z_]+')
_XML_OR_JSON_NODE = re.compile(rb"<(\w+)[^<>]*>[^<>]*</\1>|<[^<>]*/>|\[[^\[\]]*\]|\{[^{}]*\}")
_NUMBERS = [
    *(b"0", b"-0", b"1", b"-1", b"2", b"3", b"7", b"255", b"65536", b"1000000", b"99999999"),
    *(b"2147483648", b"4294967295", b"9223372036854775808", b"1" + b"0" * 30, b"9" * 5000),
    *(b"0.5", b"1,5", b"1,234", b"1.2.3", b"1D+01", b"1e308", b"-1e308", b"1e999", b"1e-320"),
    *(b"nan", b"inf", b"-inf", b"0x10", b"1_0", "²".encode(), "٣".encode()),
]
_SYNTAX = [
    *(bytes([code]) for code in b"\0\t\n\r\x0b\x0c\x1a\x1c\x1f\x85\xa0\xff \"#%&',-./:;<=>[\\]{|}"),
    *(b"", b"\r\n", b"\n\n", b'""', b"[]", b"{}", b"[[]]", b"[1,2]", b'{"x":1}', b"[null]"),
    *(b"null", b"true", b"NA", b"Total", b"mm", b"x", b"id", b"---", b'"\\ud800"'),
    *(b"\xef\xbb\xbf", b"\xff\xfe", "\u2028".encode(), "µ".encode()),
]


def mutate_file(content: bytes, corpus: list[bytes], rng: Random) -> bytes:
    """Apply one or more mutations. `corpus` supplies tokens and lines to splice in."""
    if content.startswith(b"PK"):
        return _mutate_archive(content, rng)
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 5, 10])):
        mutate = rng.choice([_mutate_bytes, _mutate_token, _mutate_token, _mutate_lines])
        content = mutate(content, rng.choice(corpus), rng)
    return content


def _mutate_bytes(content: bytes, donor: bytes, rng: Random) -> bytes:
    start = rng.randint(0, len(content))
    end = start + rng.choice([0, 1, 1, 4, 16, len(content)])
    donor_start = rng.randrange(len(donor))
    replacements = [
        b"",
        rng.randbytes(rng.choice([1, 4])),
        rng.choice(_SYNTAX),
        rng.choice(_SYNTAX) * rng.choice([2, 3, 100, 3000]),
        donor[donor_start : donor_start + rng.randint(1, 60)],
    ]
    return content[:start] + rng.choice(replacements) + content[end:]


def _mutate_token(content: bytes, donor: bytes, rng: Random) -> bytes:
    """Replace one occurrence of a token or a leaf node, or all of its occurrences."""
    pattern = rng.choice([_TOKEN, _TOKEN, _XML_OR_JSON_NODE])
    matches = list(pattern.finditer(content, 0, 20_000))
    if not matches:
        return _mutate_bytes(content, donor, rng)
    match = rng.choice(matches)
    donor_tokens = [found[0] for found in pattern.finditer(donor)] or _SYNTAX
    replacement = rng.choice(rng.choice([_NUMBERS, _SYNTAX, donor_tokens]))
    if rng.random() < 0.15:
        return content.replace(match[0], replacement, 50)
    return content[: match.start()] + replacement + content[match.end() :]


def _mutate_lines(content: bytes, donor: bytes, rng: Random) -> bytes:
    lines = content.splitlines(keepends=True)
    start = rng.randint(0, len(lines))
    end = start + rng.choice([0, 1, 1, 2, 5, len(lines)])
    selected = lines[start:end]
    replacements = [
        [],
        selected * (rng.choice([2, 50]) if len(content) < 10_000 else 1),
        selected[::-1],
        [rng.choice(donor.splitlines(keepends=True))],
    ]
    return b"".join([*lines[:start], *rng.choice(replacements), *lines[end:]])


def _mutate_archive(content: bytes, rng: Random) -> bytes:
    """Mutate or remove one member and repack, so that the checksums stay valid."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(list(members))
    if rng.random() < 0.05:
        del members[name]
    else:
        members[name] = mutate_file(members[name], list(members.values()), rng)
    return pack_archive(members)


def pack_archive(members: dict[str, bytes]) -> bytes:
    """Return a zip archive with fixed timestamps."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    return buffer.getvalue()
