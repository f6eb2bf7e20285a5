"""Writing a user's function, timing it, and looking at what that left."""

import json
import os
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import psutil

import jevtime

IMPORTS = "import asyncio, ctypes, functools, os, re, subprocess, sys, threading, time\n"
MINE = {"python": "judge.py:judge"}
QUESTION = {"verdict": {"type": "choice", "criteria": ["allow", "hold", "deny"], "label": "label"}}


def write_judge(source):
    Path("judge.py").write_text(IMPORTS + dedent(source))


def timed(arms, /, states="abcdef", out="run", **load):
    """Each state is a case."""
    Path("cases.jsonl").write_text("".join(json.dumps({"state": each, "label": "allow"}) + "\n" for each in states))
    arms = {"mine": arms} if arms.keys() & {"python", "command"} else arms
    cases = {"file": "cases.jsonl", "state": "state"}
    return jevtime.run({"cases": cases, "questions": QUESTION, "arms": arms}, out, **load)


def reasons(run):
    return [attempt["reason"] for attempt in sorted(run.attempts(), key=lambda attempt: attempt["decision"])]


def stored_text(run):
    return "".join(file.read_text(errors="replace") for file in run.path.rglob("*") if file.is_file())


def processes_here():
    """The others that work in this test's folder."""
    here = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.cwd() == os.getcwd():
                here.append(process)
    return here
