"""The limit on open files. Running into it would be blamed on the server, so it is raised or the run is refused."""

from contextlib import suppress

from jevtime.model.errors import InputError

_SPARE = 32
_WINDOWS_LIMIT = 512  # what its select takes


def make_room(connections: int) -> int:
    """Raises the limit as far as needed and allowed. Returns how many of the connections then fit."""
    try:
        import resource
    except ImportError:
        return min(connections, _WINDOWS_LIMIT - _SPARE)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + 2 * _SPARE
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return connections if allowed < 0 else min(connections, allowed - _SPARE)


def reserve_descriptors(connections: int) -> None:
    if (room := make_room(connections)) < connections:
        raise InputError(
            f"this load may need {connections} connections, but a process has room for only {room}; "
            "raise `ulimit -n`, lower the concurrency or max_in_flight, or add --workers"
        )
