"""Pacing, turns, server lifecycle and workers.

The user's process coordinates: it plans turns, starts servers, writes the log and draws the live view.
Worker processes only send and stamp, so nothing that the coordinator does can delay a request.
"""
