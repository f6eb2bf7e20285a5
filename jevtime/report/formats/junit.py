"""`check` as JUnit XML: a test case for each line.

- A line that fails is a `failure`. One that does not pass for being unsure is an `error`, since CI systems let
  `skipped` pass.
- They follow a test by its name and drop a second one of that name, so a name is unique and holds no measurement.
- Some show only the message and some only the text, so both say it all.
"""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jevtime.report.text.what_changed.gate import WrittenLine
from jevtime.report.words import printable

_SUITE = "jevtime.check"
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def draw(lines: Sequence[WrittenLine]) -> str:
    verdicts = Counter(line.verdict for line in lines if not line.passed)
    counts = {"tests": str(len(lines)), "failures": str(verdicts["fails"]), "errors": str(verdicts["unsure"])}
    suites = Element("testsuites", counts, name="jevtime")
    suite = SubElement(suites, "testsuite", counts, name=_SUITE, skipped="0", time="0")
    times_used = Counter[str]()
    for line in lines:
        name = _as_text(line.name)
        times_used[name] += 1
        if times_used[name] > 1:
            name += f" ({times_used[name]})"
        case = SubElement(suite, "testcase", classname=_SUITE, name=name, time="0")
        _add_result(case, line)
    indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(suites, encoding="unicode")}\n'


def _add_result(case: Element, line: WrittenLine) -> None:
    said = _as_text(line.sentence())
    if line.passed:
        result = SubElement(case, "system-out")
    else:
        result = SubElement(case, "failure" if line.verdict == "fails" else "error", type=line.verdict, message=said)
    result.text = said


def _as_text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", printable(text))
