"""A run's manifest, and taking up a run that it describes."""

import os
from pathlib import Path, PurePath
from typing import Any

import msgspec
from msgspec.structs import replace

from jevtime.log.folder import MANIFEST, hash_cases, read_cases, timestamp
from jevtime.model.arrivals import without_folder
from jevtime.model.errors import InputError
from jevtime.model.records import Manifest
from jevtime.model.secrets import Masker, masked_scenario
from jevtime.model.settings import changed_settings
from jevtime.runner.coordinator.code_files import code_checksums
from jevtime.runner.coordinator.hosts import code_arms
from jevtime.runner.coordinator.machine import describe_machine, describe_versions
from jevtime.runner.keys import masker_of
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress

_MAY_CHANGE = {"arms": ("max_cost", "max_rpm", "key_env", "start_timeout"), "load": ("workers",), "cases": ("file",)}


def manifest_of(plan: Plan) -> Manifest:
    scenario = masked_scenario(plan.scenario, masker_of(plan.scenario))
    file = scenario.cases.file and os.fsencode(PurePath(scenario.cases.file).name).decode(errors="replace")
    scenario = replace(scenario, load=replace(scenario.load, arrivals=without_folder(scenario.load.arrivals)))
    return Manifest(
        created=timestamp(),
        scenario=replace(scenario, cases=replace(scenario.cases, file=file)),
        arms=plan.arms,
        cases_sha256=hash_cases(plan.cases),
        order=plan.order,
        sweep=plan.sweep,
        replayed=plan.arrival_log.source if plan.arrival_log else None,
        code_sha256={name: code_checksums(arm, plan.folder) for name, arm in code_arms(plan, plan.arms).items()},
        machine=describe_machine(),
        versions=describe_versions(),
    )


def in_stored_order(folder: Path, plan: Plan) -> Plan:
    """Where jevtime chose the order of the cases, a run keeps the one that it began with, under whichever release."""
    if not (plan.is_shuffled and (folder / MANIFEST).exists()):
        return plan
    places = {case.id: place for place, case in enumerate(read_cases(folder))}
    return replace(plan, cases=sorted(plan.cases, key=lambda case: places.get(case.id, -1)))


def take_up(folder: Path, plan: Plan, manifest: Manifest) -> tuple[Plan, Progress]:
    """The plan, in the order of arms that the run began with, and what its log says is done."""
    from jevtime.log.reader import read_checked, read_records

    stored, _ = read_checked(folder)
    for change in changed_settings(_fixed_settings(stored), _fixed_settings(manifest)):
        section, *keys = change.path
        own_key = keys[1:] if section == "arms" else keys
        if len(own_key) != 1 or own_key[0] not in _MAY_CHANGE.get(section, ()):
            raise InputError(f"cannot resume {folder}: {change}; use the same scenario, cases and options")
    _refuse_edited_code(folder, stored, manifest)
    if plan.order != stored.order:
        plan = replace(plan, scenario=replace(plan.scenario, load=replace(plan.load, order=stored.order)))
    progress = Progress(plan)
    for segment, records in read_records(folder):
        progress.add(segment, records)
    return plan, progress


def _refuse_edited_code(folder: Path, stored: Manifest, manifest: Manifest) -> None:
    for arm, checksums in stored.code_sha256.items():
        for file, checksum in checksums.items():
            if manifest.code_sha256.get(arm, {}).get(file) != checksum:
                raise InputError(
                    f"cannot resume {folder}: the file {file!r} of the arm {arm!r} has changed, so two judges would be "
                    "pooled; restore it, or start a new run"
                )


def _fixed_settings(manifest: Manifest) -> dict[str, Any]:
    scenario = masked_scenario(manifest.scenario, Masker([]))  # an earlier version may have masked less
    run = {"arms": manifest.arms, "sweep": manifest.sweep, "cases": manifest.cases_sha256[:12]}
    run["arrivals"] = manifest.replayed.sha256[:12] if manifest.replayed else None
    return {**msgspec.to_builtins(scenario), "run": run}
