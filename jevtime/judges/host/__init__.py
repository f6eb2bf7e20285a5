"""The process that serves a user's function or command on loopback.

It runs under the user's own interpreter, so it needs only the standard library of Python 3.8, and imports its own
files relatively. `runner/coordinator/hosts.py` starts it.
"""
