"""What the workbook parser does not tell: a sheet's size beforehand, and unsaved formulas."""

import re
from zipfile import ZipFile

from defusedxml import ElementTree

from corefit.formats.reading import Reading

Place = tuple[int, int]  # a row and a column, from 0

_CELL_BYTES = 64  # in the parser's grid, and as a Python object
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c ([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</[^<>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_REFERENCE = re.compile(rb"\br=[\"']([A-Za-z]+)([0-9]+)")


def unsaved_formulas(reading: Reading) -> dict[str, list[Place]]:
    """Find, by sheet, the formulas that a script wrote and no spreadsheet has calculated.

    Raises TooLarge for a workbook that the parser should not be given.
    """
    with ZipFile(reading.path) as archive:
        members = archive.infolist()
        reading.limits.check_in_memory(sum(each.file_size for each in members), "a workbook")
        has_xml = "xl/workbook.xml" in archive.namelist()
        book = archive.read("xl/workbook.xml") if has_xml else b""
        found = {}
        for member in members:
            if "sheet" in member.filename:
                xml = archive.read(member)
                _check_grid(reading, xml)
                if places := _unsaved(xml, b"fullCalcOnLoad" in book):
                    found[member.filename.rpartition("/")[2]] = places
        if not (found and has_xml):
            return {}
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    files = {own.get("Id"): own.get("Target", "").rpartition("/")[2] for own in relations}
    return {
        sheet.get("name", ""): found.get(files.get(value, ""), [])
        for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id")
    }


def _unsaved(xml: bytes, is_stale: bool) -> list[Place]:
    """Some writers save 0 for every formula, and ask for the workbook to be calculated again."""
    if b"<f" not in xml and b":f" not in xml:
        return []
    cells = [own for own in _FORMULA_CELL.findall(xml) if not re.search(rb"t=.str", own[0])]
    are_zeros = is_stale and all(value in (b"", b"0") for _, value in cells)
    references = (_REFERENCE.search(own) for own, value in cells if are_zeros or not value)
    return [(int(own[2]) - 1, _column_number(own[1]) - 1) for own in references if own]


def _check_grid(reading: Reading, xml: bytes) -> None:
    """The parser holds a sheet as a full grid, so one far-off cell can cost gigabytes."""
    letters = set(re.findall(rb" r=[\"']([A-Za-z]{2,9})[0-9]", xml))
    tall = re.findall(rb" r=[\"'][A-Za-z]+([0-9]{%d,12})" % (4 if letters else 8), xml)
    cells = max(map(_column_number, letters), default=26) * max(map(int, tall), default=0)
    reading.limits.check_in_memory(_CELL_BYTES * cells, "a sheet's whole grid")


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(reversed(letters.upper())))
