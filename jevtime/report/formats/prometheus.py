"""The summary in Prometheus's text format, version 0.0.4.

- Units are seconds, ratios and US dollars. A figure that is null has no sample.
- A sweep has a series for each level, and none for the levels together, which describe no load.
- The groups of --by and a cascade's stages have metrics of their own, so that a sum counts nothing twice.
- Samples carry no time, which the Pushgateway and the textfile collector would refuse.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec.structs import asdict

from jevtime.analysis.arm_summary import ArmSummary, LevelSummary, SampleSummary
from jevtime.analysis.explain.quality import Quality
from jevtime.analysis.explain.streams import Streams
from jevtime.analysis.samples.latency import Latency
from jevtime.analysis.samples.resources import Resources
from jevtime.analysis.summary import Summary
from jevtime.model.units import BYTES_PER
from jevtime.model.vocabulary import POPULATIONS
from jevtime.report.formats import View
from jevtime.report.formats.exposition import Series, exposition
from jevtime.stats.basics import Interval

HELP = {
    "run_start_timestamp_seconds": "When the run was begun or imported.",
    "run_partial": "1 if the run did not finish.",
    "run_warnings": "The report's warnings, by code.",
    "arm_info": "The arm's dialect and model.",
    "latency_seconds": "Latency, by population. to_verdict has no quantile where that would be never.",
    "latency_at_least_seconds": "A stream's milestone, if the client saw each one as late as it may have.",
    "stream_tokens_per_second": "Output tokens of the median stream, from its first to its last.",
    "output_tokens_per_second": "Output tokens of all streams together, in the steady state.",
    "decisions": "Assigned decisions, by outcome.",
    "failed_decisions": "Decisions without a verdict, by reason.",
    "coverage_ratio": "The share of decisions that got a verdict.",
    "requests_per_second": "Complete responses in the steady state.",
    "verdicts_per_second": "Verdicts in the steady state.",
    "deadline_seconds": "The deadline that decisions are judged by.",
    "on_time_ratio": "The share of decisions with a verdict within the deadline.",
    "on_time_bound_ratio": "The ends of that share's 95% interval.",
    "right_on_time_ratio": "The share of decisions with the right verdict within the deadline.",
    "right_on_time_bound_ratio": "The ends of that share's 95% interval.",
    "accuracy_ratio": "The share of labelled cases that got the right answer.",
    "accuracy_bound_ratio": "The ends of the accuracy's 95% interval.",
    "decision_cost_dollars": "The mean cost of one decision, in US dollars.",
    "cost_is_lower_bound": "1 if a part of the cost is unknown.",
    "decision_cpu_seconds": "The mean CPU time of one decision, in the servers or code that jevtime started.",
    "peak_memory_bytes": "The peak memory of the servers or code that jevtime started.",
    "level_finished": "1 if the level was measured to its end.",
    "level_holds": "1 if the level surely holds the limit, 0 if it surely does not. Absent where it is unsure.",
    "level_client_limited": "1 if the level describes the client's limit and not the judge's.",
    "slo_held_per_second": "The highest rate that surely holds the limit.",
    "slo_missed_per_second": "The lowest rate that surely misses the limit.",
    "needed_replicas": "Replicas for the rate given as --need.",
    "monthly_cost_dollars": "The cost of a month at the rate given as --need, in US dollars.",
}


def render(view: View) -> Iterator[str]:
    summary = view.summary
    run = Series(prefix="jevtime")
    _add_run(run, summary)
    for name, arm in summary.arms.items():
        own = run.labelled(arm=name, simulated="true" if arm.simulated else "false")
        _add_arm(own, arm)
        for value, group in summary.groups.items():
            if group.arms[name].assigned:
                part = own.within("group").labelled(by=summary.by, group=value)
                _add_figures(part, group.arms[name])
                _add_quality(part, group.arms[name].quality)
    yield exposition(run.samples, HELP)


def _add_run(run: Series, summary: Summary) -> None:
    run.add("run_start_timestamp_seconds", datetime.fromisoformat(summary.run.created).timestamp())
    run.add("run_partial", summary.partial)
    warned = [(notice.code, notice.arm) for notice in summary.warnings]
    for code, arm in dict.fromkeys(warned):
        run.labelled(code=code, arm=arm).add("run_warnings", warned.count((code, arm)))


def _add_arm(series: Series, arm: ArmSummary) -> None:
    series.labelled(dialect=arm.dialect, model=arm.model).add("arm_info", 1)
    _add_quality(series, arm.quality)
    if not arm.levels:
        _add_figures(series.labelled(load=arm.throughput.load), arm)
        _add_resources(series.labelled(load=arm.throughput.load), arm.resources)
    for level in arm.levels:
        _add_level(series.labelled(load=level.throughput.load, level=str(level.level)), level)
    if arm.slo:
        limited = series.labelled(slo=arm.slo.limit)
        limited.add("slo_held_per_second", arm.slo.held)
        limited.add("slo_missed_per_second", arm.slo.missed)
    if arm.sizing:
        series.add("needed_replicas", arm.sizing.replicas)
        series.add("monthly_cost_dollars", arm.sizing.monthly_cost)


def _add_level(series: Series, level: LevelSummary) -> None:
    _add_figures(series, level)
    _add_resources(series, level.resources)
    series.add("level_finished", level.finished)
    series.add("level_holds", level.holds)
    series.add("level_client_limited", level.client_limited)


def _add_figures(series: Series, figures: SampleSummary) -> None:
    for population in POPULATIONS:
        _add_latency(series.labelled(population=population), figures.latency_ms[population])
    for outcome, count in figures.outcomes.items():
        series.labelled(outcome=outcome).add("decisions", count)
    for reason, count in figures.reasons.items():
        series.labelled(reason=reason).add("failed_decisions", count)
    series.add("coverage_ratio", figures.coverage)
    series.add("requests_per_second", figures.throughput.requests_per_s)
    series.add("verdicts_per_second", figures.throughput.compliant_per_s)
    if figures.streams:
        _add_streams(series, figures.streams)
    if deadline := figures.deadline:
        series.add("deadline_seconds", _seconds(deadline.ms))
        _add_share(series, "on_time", deadline.on_time, deadline.on_time_ci)
        _add_share(series, "right_on_time", deadline.right_on_time, deadline.right_on_time_ci)
    if figures.cost_per_1000 is not None:
        series.add("decision_cost_dollars", figures.cost_per_1000 / 1000)
        series.add("cost_is_lower_bound", figures.cost_is_lower_bound)


def _add_latency(series: Series, latency: Latency) -> None:
    if latency.n:
        series.add_summary(
            "latency_seconds",
            quantiles={0.5: _seconds(latency.median), 0.95: _seconds(latency.p95), 0.99: _seconds(latency.p99)},
            total=_seconds(latency.mean and latency.mean * latency.n),
            count=latency.n,
        )


def _add_resources(series: Series, resources: Resources | None) -> None:
    if resources:
        stages = [(series.within("stage").labelled(stage="+".join(stage.judges)), stage) for stage in resources.stages]
        for own, used in ((series, resources), *stages):
            own.add("decision_cpu_seconds", _seconds(used.cpu_ms_per_case))
            own.add("peak_memory_bytes", round(used.peak_memory_mb * BYTES_PER["mb"]))


def _add_streams(series: Series, streams: Streams) -> None:
    series.add("stream_tokens_per_second", streams.tokens_per_s_each)
    series.add("output_tokens_per_second", streams.tokens_per_s_total)
    for population, at_least in streams.at_least_ms.items():
        for statistic, milliseconds in asdict(at_least).items():
            own = series.labelled(population=population, statistic=statistic)
            own.add("latency_at_least_seconds", _seconds(milliseconds))


def _add_quality(series: Series, by_question: Mapping[str, Quality]) -> None:
    for question, quality in by_question.items():
        _add_share(series.labelled(question=question), "accuracy", quality.accuracy, quality.accuracy_ci)


def _add_share(series: Series, name: str, share: float | None, interval: Interval | None) -> None:
    series.add(f"{name}_ratio", share)
    if interval:
        low, high = interval
        series.labelled(bound="lower").add(f"{name}_bound_ratio", low)
        series.labelled(bound="upper").add(f"{name}_bound_ratio", high)


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000
