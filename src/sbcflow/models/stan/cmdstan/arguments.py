"""CmdStan's command line, on which an option belongs to the nearest method or group before it."""


def options(**values: object) -> list[str]:
    """Write `name=value` for each value that is not None, in order."""
    given = {name: value for name, value in values.items() if value is not None}
    return [f"{name}={int(v) if isinstance(v, bool) else v}" for name, v in given.items()]
