"""`jevtime fit`: a student from gold labels, or from a teacher's verdicts in a run."""

from pathlib import Path

import msgspec
import numpy as np

from jevtime.api.measure import Source, make_plan
from jevtime.api.runs import Run
from jevtime.judges.training import Fit, Targets, Training, gold_targets, is_hosted_jev, train
from jevtime.log.folder import replace_file
from jevtime.model.arms import ServerArm
from jevtime.model.errors import InputError
from jevtime.runner.rules.plan import Plan

_NO_JUDGE = {"unused": {"url": "kev"}}  # fitting calls no arm, so the scenario needs none


def fit_student(source: Source, out: Path, how: Training, run: Run | None = None, teacher: str = "") -> dict[str, Fit]:
    if out.exists():
        raise InputError(f"{out} exists; choose another --out, or remove it")
    plan = make_plan(source, arms_table=_NO_JUDGE)
    questions = plan.scenario.questions
    targets = _teacher_targets(plan, run, teacher) if run else gold_targets(plan.cases, questions)
    checkpoint, fits = train(plan.cases, questions, targets, how)
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_file(out, [msgspec.json.encode(checkpoint)])
    return fits


def _teacher_targets(plan: Plan, run: Run, teacher: str) -> dict[str, Targets]:
    arm = run.arms.named(teacher)
    data = run.data
    scenario = data.manifest.scenario
    for judge in scenario.judges_of(teacher):
        served = arm.rows.calls_to(judge).model.counts()
        if is_hosted_jev(judge, scenario.servers.get(judge, ServerArm()), served):
            raise InputError(f"{judge} is hosted Jev, and TypeSafe's terms bar training a model on its output")
    imported = data.manifest.imported  # then the run knows ids and no states
    ours = {case.id if imported else bytes(case.state): number for number, case in enumerate(plan.cases)}
    theirs = [ours.get(case.id if imported else bytes(case.state)) for case in data.cases]
    targets: dict[str, Targets] = {}
    for name, question in plan.scenario.questions.items():
        options = scenario.questions[name].options if name in scenario.questions else ()
        if set(options) != set(question.options):
            raise InputError(f"{run.path} did not ask the question {name!r} with these options")
        answers = arm.first_decisions.graded[list(scenario.questions).index(name)].valid()
        shares = np.where(np.isnan(answers.probabilities), np.eye(len(options))[answers.said], answers.probabilities)
        ordered = shares[:, [options.index(option) for option in question.options]]
        cases = (theirs[case] for case in answers.cases.tolist())
        targets[name] = {case: target for case, target in zip(cases, ordered, strict=True) if case is not None}
        if not targets[name]:
            raise InputError(f"{teacher} gave no verdict on any of this scenario's cases in {run.path}")
    return targets
