"""The lines of text above a table, and the values that they name."""

import re
from collections.abc import Iterable

_MOST_REMARKS, _LONGEST = 200, 500
# A value ends at a cell's edge, or where the next "Name: value" begins.
_VALUE = re.compile(r'"([^"]*)"|(.*?)(?:[;\t|]|,(?! )|,? +(?=[^\s:=]+ ?[:=] )|$)')


def as_remarks(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(line[:_LONGEST] for line in lines if line.strip())[:_MOST_REMARKS]


def values_after(name: str, remarks: Iterable[str]) -> list[str]:
    """Find "Serial: A-1042", with any usual separator, and also after another such pair."""
    named = rf'(?i)(?:^[\W_]*|[,;\t|] *"?| {{2,}}){re.escape(name.rstrip(" :="))}'
    separated = re.compile(named + r'(?: *[:=](?:"(?=[,;\t|]|$))?|"? *(?=[,;\t|]))[ ,;\t|]*')
    spaced = re.compile(named + r" +(?=\S+\s*$)")
    found = []
    for line in remarks:
        if opening := separated.search(line) or spaced.search(line):
            value = _VALUE.match(line, opening.end())
            found += [(value[1] or value[2] or "").strip(' "')] if value else []
    return list(dict.fromkeys(filter(None, found)))
