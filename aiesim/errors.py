"""What aiesim raises. The command exits with 2 on a refusal and with 1 on a failed run."""


class Error(Exception):
    """The base of every refusal and failed run."""


class RefusedError(Error):
    """The input is malformed, beyond a limit, or asks for something that is not modelled."""


class CapacityError(RefusedError):
    """The device has too little of a resource, such as memory, locks or stream ports."""

    def __init__(self, message: str, resource: str = "capacity") -> None:
        super().__init__(message)
        self.resource = resource


class RunError(Error):
    """The program was accepted, and then failed: a deadlock, a race or wrong values."""
