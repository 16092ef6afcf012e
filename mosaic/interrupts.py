"""Signals that ask a command to end."""

import signal


def watch_interrupts() -> list[int]:
    """Make SIGTERM and SIGHUP clean up as Ctrl-C does. The list gains each signal that comes."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, interrupt)
    return received
