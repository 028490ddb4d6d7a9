"""The command ``hcs-torch``. It imports next to nothing until it is ready for a Ctrl-C."""

import atexit
import gc
import os
import signal
import sys

GARBAGE_EVERY = 500_000  # new objects between collections; at Python's 700, they are a sixth of a short run


def script() -> int:
    """:func:`main` in a process of its own, which spares a short run the tidying that only a long life needs."""
    # On a shared node, threads that spin while they wait take the core from the thread that they wait for.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it is tidied up after, as Ctrl-C is
    gc.set_threshold(GARBAGE_EVERY)
    statuses: list[int] = []
    atexit.register(_end_at_once, statuses)  # before any library does, so that it comes after their handlers
    statuses.append(main())
    return statuses[0]


def _end_at_once(statuses: list[int]) -> None:
    """End a command that has returned its status, without taking torch's objects and operators apart one by one."""
    for status in statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def main() -> int:
    """Run the command line. What a user can mend is one line on stderr, and exit status 2."""
    try:
        return _answer(sys.argv[1:])
    except KeyboardInterrupt:
        print("error: interrupted; finished results are whole", file=sys.stderr)
        return 130


def _answer(arguments: list[str]) -> int:
    from hcs_torch.command import terminal

    if text := terminal.help_for(arguments):
        print(text)
        return 0
    from hcs_torch.command.launch import launch  # Hydra would double the time that help takes

    failures = launch(arguments)
    for message in dict.fromkeys(map(terminal.failure, failures)):
        print(f"error: {message}", file=sys.stderr)
    return 2 if failures else 0
