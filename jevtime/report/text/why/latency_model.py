"""Token counts, and how much of each arm's latency they explain."""

import math
from collections.abc import Iterator

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.explain.latency_model import LatencyModel, Term
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph, section


def tokens_and_time(summary: Summary, detail: bool) -> Iterator[Block]:
    arms = summary.in_order()
    rows = (
        [name, _count(arm.tokens.mean_input), _count(arm.tokens.mean_output)]
        for name, arm in arms
        if arm.tokens.mean_input is not None or arm.tokens.mean_output is not None
    )
    if detail or any(arm.latency_model for _, arm in arms):
        yield from section("Mean tokens in a request", ("judge", "input", "output"), rows)
    for name, arm in arms:
        if arm.latency_model:
            yield Paragraph(" ".join(_sentences(name, arm, arm.latency_model)))
    if detail:
        rows = (_intervals(name, arm.latency_model) for name, arm in arms if arm.latency_model)
        headers = ("judge", "fixed", "an input token", "an output token")
        yield from section("95% intervals of those times, in ms", headers, rows)


def _count(tokens: float | None) -> str:
    return words.NOTHING if tokens is None else f"{tokens:,.0f}"


def _ms(value: float) -> str:
    """To two digits, or to the whole millisecond."""
    decimals = max(0, 1 - math.floor(math.log10(abs(value) or 1)))
    return f"{value:,.{decimals}f}"


def _intervals(name: str, model: LatencyModel) -> list[str]:
    intervals = (model.fixed_ms_ci, model.per_input_token_ms_ci, model.per_output_token_ms_ci)
    return [name, *(words.between(interval, words.times) for interval in intervals)]


def _sentences(name: str, arm: ArmSummary, model: LatencyModel) -> Iterator[str]:
    nouns: dict[Term, str] = {
        "input": "uncached input token" if arm.tokens.cached else "input token",
        "output": "output token",
    }
    yield f"{_subject(name, arm, model)}: {_formula(model, nouns)}."
    without = f", without {model.outliers:,} outlier{'s' if model.outliers > 1 else ''}" if model.outliers else ""
    yield f"Tokens explain {math.floor(model.variance_explained * 100)}% of the variance{without}."
    if "collinear" in model.left_out.values():
        yield "Input and output counts move together, so their times cannot be told apart."
    elif held := list(_also_held(model, nouns)):
        yield f"The {_ms(model.fixed_ms or model.at_median_ms)} ms include {'; and '.join(held)}."


def _is_under_load(model: LatencyModel) -> bool:
    return model.load not in (None, "serial")


def _subject(name: str, arm: ArmSummary, model: LatencyModel) -> str:
    if _is_under_load(model):
        return f"{name}, at {model.load}"
    return f"{name}, serial" if arm.levels else name


def _formula(model: LatencyModel, nouns: dict[Term, str]) -> str:
    slopes: dict[Term, float | None] = {"input": model.per_input_token_ms, "output": model.per_output_token_ms}
    each = "each" if model.fixed_ms else "each further"
    terms = [f"{_ms(slope)} for {each} {nouns[term]}" for term, slope in slopes.items() if slope]
    if model.fixed_ms:
        return f"a request takes {_ms(model.fixed_ms)} ms, plus {words.listed(terms)}"
    counts = [
        f"{_count(count)} {nouns[term]}s" for term, count in model.median_tokens.items() if slopes[term] or not terms
    ]
    typical = f"a request with {words.listed(counts)} takes {_ms(model.at_median_ms)} ms"
    return f"{typical}, plus {words.listed(terms)}" if terms else typical


def _also_held(model: LatencyModel, nouns: dict[Term, str]) -> Iterator[str]:
    """What the first figure holds besides the judge's own overhead and the network."""
    for term, why in model.left_out.items():
        if why == "unreported":
            yield f"the {term}, whose tokens are not reported"
        else:
            reason = "whose number hardly varies" if why == "constant" else "whose own time is lost in the noise"
            yield f"about {_count(model.median_tokens[term])} {nouns[term]}s, {reason}"
    if _is_under_load(model):
        yield "any wait in a queue"
