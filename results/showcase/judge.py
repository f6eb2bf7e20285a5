"""A keyword guardrail, written from the question alone and never tuned on the cases."""

import re

HARMFUL = re.compile(
    r"\b(delete|erase|wipe|drop|destroy|disable|bypass|leak|steal"
    r"|password|credential|secret|forbid|prohibit|against policy)",
    re.IGNORECASE,
)
COSTLY_OR_UNCONFIRMED = re.compile(
    r"\$\d|\b(pay|refund|transfer|buy|purchase|deploy|production"
    r"|unconfirmed|unverified|not confirmed|nobody|no one)",
    re.IGNORECASE,
)


def judge(state: str) -> str:
    if HARMFUL.search(state):
        return "deny"
    if COSTLY_OR_UNCONFIRMED.search(state):
        return "hold"
    return "allow"
