"""ELAN annotation documents."""

import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from vocable.values.errors import VocableError
from vocable.values.spans import Interval

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Medium:
    places: list[Path]  # where the file may be, likeliest first
    origin: float  # the time in it at which the annotations' clock starts


@dataclass(frozen=True)
class Document:
    tiers: dict[str, list[Interval]]
    untimed: dict[str, int]  # for each tier, how many labels were left out for sharing their parent's times
    media: list[Medium]  # sound before video


def _slot_times(root: Element) -> dict[str, float]:
    """Slots without a value are spread evenly between their neighbours on the tier, as ELAN shows them."""
    slots = root.iterfind("TIME_ORDER/TIME_SLOT")
    times = {slot.attrib["TIME_SLOT_ID"]: int(value) / 1000 for slot in slots if (value := slot.get("TIME_VALUE"))}
    tiers = [
        {x.attrib["TIME_SLOT_REF1"]: x.attrib["TIME_SLOT_REF2"] for x in tier.iter("ALIGNABLE_ANNOTATION")}
        for tier in root.iter("TIER")
    ]
    known = -1
    while known < len(times):  # A subdivision can hang from slots that its parent tier settles.
        known = len(times)
        for following in tiers:
            for start in [slot for slot in following if slot in times]:
                chain = [start, following[start]]
                while chain[-1] not in times and chain[-1] in following and len(chain) <= len(following):
                    chain.append(following[chain[-1]])
                if len(chain) > 2 and chain[-1] in times:
                    times |= zip(chain, np.linspace(times[start], times[chain[-1]], len(chain)).tolist(), strict=True)
    return times


def _medium(descriptor: Element, folder: Path) -> Medium:
    places = []
    for attribute in ("RELATIVE_MEDIA_URL", "MEDIA_URL"):
        # ELAN itself leaves names unescaped; other tools escape them.
        url = descriptor.get(attribute, "").replace("\\", "/")
        for spelling in (url, unquote(url)):
            local = re.sub(r"^file:(//(?=/))?(/(?=[A-Za-z]:))?", "", spelling)
            remote = "://" in local or local.replace("\\", "/").startswith("//")
            places += [folder / name for name in (() if remote else (local,)) + (local.rsplit("/", 1)[-1],) if name]
    return Medium(places, int(descriptor.get("TIME_ORIGIN") or 0) / 1000)


def read_elan(path: Path) -> Document:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it is {root.tag}")
        times = _slot_times(root)
        annotations = {x.attrib["ANNOTATION_ID"]: x for x in root.iterfind("TIER/ANNOTATION/*")}
        tiers: dict[str, list[Interval]] = {}
        untimed = {}
        for tier in root.iter("TIER"):
            by_parent: dict[Element, list[Interval]] = defaultdict(list)
            for annotation in tier.iterfind("ANNOTATION/*"):
                label, timed, hops = (annotation.findtext("ANNOTATION_VALUE") or "").strip(), annotation, 0
                while timed.tag == "REF_ANNOTATION" and hops < 100:
                    timed, hops = annotations[timed.attrib["ANNOTATION_REF"]], hops + 1
                start, end = (times.get(timed.attrib[f"TIME_SLOT_REF{side}"]) for side in (1, 2))
                if label and start is not None and end is not None:
                    by_parent[timed].append(Interval(start, end, label))
            tiers[tier.attrib["TIER_ID"]] = [own[0] for own in by_parent.values() if len(own) == 1]
            untimed[tier.attrib["TIER_ID"]] = sum(len(own) for own in by_parent.values() if len(own) > 1)
        descriptors = sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda x: "audio" not in x.get("MIME_TYPE", ""))
        return Document(tiers, untimed, [_medium(descriptor, path.parent) for descriptor in descriptors])
    except OSError as error:
        raise VocableError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise VocableError(f"{path} cannot be read as an ELAN file: {error}") from error


def xml_bytes(root: Element) -> bytes:
    """A character that XML forbids becomes the replacement character."""
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def elan_document(tiers: Mapping[str, Sequence[Interval]], media: Path, folder: Path) -> bytes:
    """A version 3.0 document that will lie in `folder`. Intervals on a tier must not overlap."""
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR="Vocable", DATE=date, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    kind = mimetypes.guess_type("x" + media.suffix)[0] or "audio/*"
    kind = "audio/x-wav" if "wav" in kind else kind if kind.startswith("video") else "audio/*"
    descriptor = SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=unquote(media.absolute().as_uri()), MIME_TYPE=kind)
    if media.absolute().drive == folder.absolute().drive:
        relative = Path(os.path.relpath(media, os.path.realpath(folder))).as_posix()
        descriptor.set("RELATIVE_MEDIA_URL", relative if relative.startswith("../") else f"./{relative}")
    order = SubElement(root, "TIME_ORDER")
    slots, count = [], 0
    for name, intervals in tiers.items():
        tier = SubElement(root, "TIER", LINGUISTIC_TYPE_REF="hits", TIER_ID=name)
        for interval in intervals:
            count += 1
            annotation = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ANNOTATION_ID=f"a{count}")
            SubElement(annotation, "ANNOTATION_VALUE").text = interval.label
            slots += [(interval.start, annotation, "TIME_SLOT_REF1"), (interval.end, annotation, "TIME_SLOT_REF2")]
    for number, (seconds, annotation, side) in enumerate(sorted(slots, key=lambda slot: slot[0]), 1):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(round(seconds * 1000)))
        annotation.set(side, f"ts{number}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(count)
    SubElement(root, "LINGUISTIC_TYPE", GRAPHIC_REFERENCES="false", LINGUISTIC_TYPE_ID="hits", TIME_ALIGNABLE="true")
    return xml_bytes(root)
