"""Signals that ask a command to end."""

import signal


def watch_interrupts() -> list[int]:
    """Make SIGTERM and SIGHUP clean up as Ctrl-C does. The list gains each signal that comes."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        ending = getattr(signal, name, None)
        if ending and signal.getsignal(ending) != signal.SIG_IGN:  # by nohup, or a script's `&`
            signal.signal(ending, interrupt)
    return received
