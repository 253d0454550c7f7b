"""Read the values of a QIF document's elements, and follow the references between them."""

import base64
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from corefit.errors import InvalidInput
from corefit.formats.names import AXES, unit_named
from corefit.formats.table import bad_cell, quoted
from corefit.formats.units import unit_of


class QifDocument:
    def __init__(self, root: Element) -> None:
        self.root = root
        self.elements_by_id = {
            element.attrib["id"].strip(): element for element in root.iterfind(".//*[@id]")
        }
        self._units_by_name = {
            get_text(unit, "UnitName"): unit
            for unit in root.iterfind("{*}FileUnits//{*}LinearUnit")
        }
        self._primary_unit = root.find("{*}FileUnits/{*}PrimaryUnits/{*}LinearUnit")

    def get_length_unit(self, element: Element) -> str | None:
        """Return the unit that the element or a child states, else the file's, else None."""
        names = (own.get("linearUnit") for own in (*element, element) if "Probe" not in own.tag)
        name = next(filter(None, names), "").strip()
        unit = self._units_by_name.get(name) if name else element.find("{*}Units/{*}LinearUnit")
        if unit is None and not name:
            unit = self._primary_unit
        if unit is not None:
            name = get_text(unit, "UnitName")
            if factor := get_text(unit, "UnitConversion/{*}Factor"):
                return unit_of(float(factor))
        elif not name:
            return None
        return unit_named(name) or quoted(name)


def get_text(element: Element, path: str) -> str:
    return element.findtext(f"{{*}}{path}", "").strip()


def read_numbers(holder: Element, list_tag: str, single_tag: str = "") -> NDArray[np.float64]:
    """Read a list of numbers, which may be in base64, or else a single point's."""
    if binary := get_text(holder, f"Binary{list_tag}"):
        return np.frombuffer(base64.b64decode(binary), "<f8")
    text = get_text(holder, list_tag) or get_text(holder, single_tag or list_tag)
    values = []
    for at, word in enumerate(text.split()):
        try:
            values.append(float(word))
        except ValueError as error:
            raise InvalidInput(bad_cell(at // 3, at % 3, AXES[at % 3], word), "bad_cell") from error
    return np.array(values)


def read_compensations(holder: Element, point_count: int) -> NDArray[np.bool_]:
    """Read whether the points are compensated for the probe: no flag, one, or one for each."""
    if binary := get_text(holder, "BinaryCompensated"):
        data = np.frombuffer(base64.b64decode(binary), np.uint8)
        if not point_count or len(data) % point_count:
            raise InvalidInput(
                f"BinaryCompensated has {len(data)} bytes for {point_count} points", "bad_file"
            )
        return np.asarray(data.reshape(point_count, -1).any(axis=1))
    words = (get_text(holder, "Compensated") or get_text(holder, "Compensations")).split()
    return np.array([word in ("true", "1") for word in words], np.bool_)
