"""The ways in which a program that passed the verifier can still fail."""

from aiesim.errors import RunError


class DeadlockError(RunError):
    """The host waits for something that will never happen."""


class RaceError(RunError):
    """Memory or a descriptor is written while another party may be using it."""


class UnwrittenError(RunError):
    """Bytes that nothing wrote are read, or are left in an output."""


class LockOverflowError(RunError):
    """A release takes a lock beyond its greatest value."""


class QueueOverflowError(DeadlockError):
    """The host has a task for a full queue, which will never have room."""


class CoreError(RunError):
    """A core's code indexes out of bounds or divides by zero, or a user's kernel raises."""
