"""Finding the verdict in a model's prose, by the arm's `pattern`.

The last match is the verdict, since a model may draft or quote the format before it decides. Where the model seems to
decide after that in words that do not match, there is no verdict: the earlier match never takes its place.
Here the marker is the pattern's text before the verdict, such as `[[` or `Score:`.
"""

import re
from collections.abc import Iterable

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.expressions import at_word_start
from jevtime.model.errors import InputError

_WINDOW = 65536  # of the text's end
_LINE = 300  # how far to look along a line
_NEVER = "(?!)"
_WORD = r"[\w<>=.-]{0,100}\w"
_WORD_ENDS = r"(?![<>=.-]{0,100}\w)"
_QUOTE = "[\"'“”]?"
# Each begins with its sign, so that `re` skips ahead to one. Underscores count at a word's start or end.
_EMPHASIS = {"*": r"\*\**", "`": "``*", "_": r"_(?:(?<!\w_)_*+|(?<!__)_*+(?!\w))"}
_JOINER = re.compile(r" ?(?:,? ?\b(?:or|to)\b|[,/|]) ?", re.IGNORECASE)  # between the options of a quoted format
_RUNS_ON = re.compile(r"[.,]\d|[<>=]+\w|\+|[-–](?:\d|\s|$)| ?%| [-–] \d+\s*$")  # 7,5 or A>B or B+ or 7-8
_OUT_OF = re.compile(r" ?(?:/|out of) ?(\d+)", re.IGNORECASE)
_SENTENCE_GOES_ON = re.compile(r" [^\n.]*")
_PLAIN_WORDS = ("a", "i", "no")  # options that may also just begin a sentence
# A regular expression's flags, and what stands before its first group where that is only text and spacing.
_PLAIN_START = re.compile(r"(\(\?[a-z]+\))?((?:\\s[*+?]?|\\b|\^|\\\W|[^\\()\[\]{}.*+?|$^])+)(?=\()")


class VerdictPattern:
    def __init__(self, pattern: str, rules: dict[str, AnswerRules]) -> None:
        """A regular expression with groups, or an example such as `[[A]]` in which one option stands for all."""
        self._rules = rules
        first_rules = next(iter(rules.values()))
        label = rf"(?<![^\W_])(?:{_any_of(first_rules.labels.spellings)}){_WORD_ENDS}"
        if example := _split_example(pattern, first_rules):
            marker, closing = example
            parts = (_loosely(marker), rf"{_QUOTE}({label}|(?<![\w.-]){_WORD}){_QUOTE}", _loosely(closing))
            self._regex = re.compile(r"\s{0,20}".join(filter(None, parts)), re.IGNORECASE)
            literal_text = pattern
        else:
            self._regex, marker = _compile(pattern)
            closing = ""
            literal_text = re.sub(r"(?<!\\)\*", "", pattern)
        self.names = set(self._regex.groupindex)
        self._groups: dict[str, str | int] = {next(iter(rules)): 1} | {name: name for name in self.names}
        if not self._regex.groups or (len(rules) > 1 and not self.names >= rules.keys()):
            raise InputError("pattern needs a group around the verdict; with several questions, a named group for each")
        literal_text += "".join(spelling for each in rules.values() for spelling in each.question.names)
        emphasis = [expression for sign, expression in _EMPHASIS.items() if sign not in literal_text]
        self._emphasis = re.compile("|".join(emphasis) or _NEVER)
        self._marker_text = marker.strip() or closing.strip()
        self._marker = re.compile(_loosely(self._marker_text) or _NEVER, re.IGNORECASE)
        self._label = re.compile(label, re.IGNORECASE)
        self._near_miss = re.compile(rf"(?:{_traces_of(marker)})\s{{0,20}}{_QUOTE}({label})", re.IGNORECASE)

    def values(self, text: str) -> dict[str, str]:
        """Each question's answer, and any other named group."""
        last = self._last_match(text[-_WINDOW:])
        values = {}
        for name, group in self._groups.items():
            if last[group] is None:
                raise Invalid("schema")
            if name in self._rules and last.end(group) == last.end():
                self._refuse_run_on(last[group], last.string[last.end() :][:_LINE], self._rules[name])
            values[name] = last[group]
        return values

    def places(self, text: str) -> dict[str, range]:
        """Where those stand in a text that has them."""
        window = text[-_WINDOW:]
        last = self._last_match(window)
        places = {}
        for name, group in self._groups.items():
            start = len(text) - len(window) + self._offset_before_emphasis(window, last.start(group))
            places[name] = range(start, start + len(last[group]))
        return places

    def _last_match(self, text: str) -> re.Match[str]:
        plain = self._marker.sub(self._blank_if_incidental, self._emphasis.sub("", text))
        matches = list(self._regex.finditer(plain))
        if not matches or self._is_overtaken(matches[-1]) or _ends_a_list(matches):
            raise Invalid("malformed")
        return matches[-1]

    def _blank_if_incidental(self, marker: re.Match[str]) -> str:
        """As in "the reason for this score: it is clear", which is no second verdict."""
        if not marker[0].islower() or self._marker_text.islower():
            return marker[0]
        line = marker.string[marker.end() : marker.end() + _LINE].lstrip().partition("\n")[0]
        is_prose = len(line.split()) >= 3 and not re.search(r"\d", line) and not self._label.search(line)
        return " " * len(marker[0]) if is_prose else marker[0]

    def _is_overtaken(self, last: re.Match[str]) -> bool:
        """By a later marker that does not match, or by another option after part of one."""
        if self._marker.search(last.string, last.end()):
            return True
        labels = next(iter(self._rules.values())).labels
        later = self._near_miss.finditer(last.string, last.end())
        return any(labels.find(near[1]) != labels.find(last[1]) for near in later)

    def _refuse_run_on(self, answer: str, rest: str, rules: AnswerRules) -> None:
        """With nothing to close it, the match may be only the start of what the model meant."""
        if scale := _OUT_OF.match(rest):
            if scale[1] != rules.question.names[-1]:
                raise Invalid("unknown_label")
            return
        if _RUNS_ON.match(rest) or (answer[-1:].isdecimal() and rest[:1].isdecimal()):
            raise Invalid("unknown_label")
        if (joiner := _JOINER.match(rest)) and self._label.match(rest, joiner.end()):
            raise Invalid("malformed")
        if answer.casefold() in _PLAIN_WORDS and (sentence := _SENTENCE_GOES_ON.match(rest)):
            named = {rules.labels.find(word) for word in self._label.findall(sentence[0]) if word != "a"}
            if answer == "a" or named - {rules.labels.find(answer)}:
                raise Invalid("malformed")

    def _offset_before_emphasis(self, text: str, offset: int) -> int:
        """From an offset in the text without its emphasis."""
        for removed in self._emphasis.finditer(text):
            if removed.start() > offset:
                break
            offset += len(removed[0])
        return offset


def _ends_a_list(matches: list[re.Match[str]]) -> bool:
    """As in "say [[A]] or [[B]]"."""
    if len(matches) < 2:
        return False
    previous, last = matches[-2:]
    return previous[0] != last[0] and _JOINER.fullmatch(last.string, previous.end(), last.start()) is not None


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True)))


def _split_example(pattern: str, rules: AnswerRules) -> tuple[str, str] | None:
    """What stands before and after the option."""
    options = _any_of(rules.question.names)
    example = re.fullmatch(rf"([^()\\]*?)(?<!\w)(?:{options})(?!\w)([^()\\]*)", pattern)
    return (example[1], example[2]) if example and (example[1] or example[2]) else None


def _compile(pattern: str) -> tuple[re.Pattern[str], str]:
    """The expression with its marker in any letter case, and the marker as text, where it has one."""
    marker = ""
    try:
        regex = re.compile(pattern)
        if start := _PLAIN_START.match(pattern):
            flags, plain, rest = start[1] or "", start[2], pattern[start.end() :]
            regex = re.compile(f"{flags}(?:{plain}|(?<![A-Za-z])(?i:{plain})){rest}")
            spaced = re.sub(r"\\s[*+?]?|\\b|(?<!\\)\^", " ", plain)
            marker = re.sub(r"\\(.)", r"\1", spaced)
    except re.error as error:
        raise InputError(f"pattern is not a regular expression: {error}") from None
    return regex, marker


def _loosely(text: str) -> str:
    """An expression for these words and signs, whatever the spaces between them, and not inside a longer word."""
    pieces = re.findall(r"\w+|\S", text)
    expressions = list(map(re.escape, pieces))
    if re.match(r"\s*[A-Za-z]", text):
        expressions[0] = at_word_start(pieces[0], letters="[A-Za-z]")
    return " {0,3}".join(expressions)


def _traces_of(marker: str) -> str:
    """An expression for a marker that is slightly off: its last word with other punctuation, or one of its brackets."""
    traces = [re.escape(bracket) for bracket in "[{<" if bracket in marker]
    if words := re.findall(r"\w+", marker):
        traces.append(rf"(?<![A-Za-z]){re.escape(words[-1])}{_QUOTE}(?: {{0,3}}(?:[:：=>→–—\[(\n-]|is\b)){{1,4}}")
    return "|".join(traces) or _NEVER
