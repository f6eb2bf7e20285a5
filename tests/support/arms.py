from jevtime.dialects import arm_type


def arm_of(dialect, url="", **keys):
    return arm_type(dialect)(dialect=dialect, url=url, **keys)
