"""The command ``hcs-torch``. It imports next to nothing until it is ready for a Ctrl-C."""

import gc
import os
import signal
import sys


def script() -> int:
    """:func:`main` in a process of its own, where collecting garbage less often saves a sixth of a short run."""
    # On a shared node, threads that spin while they wait take the core from the thread that they wait for.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it is tidied up after, as Ctrl-C is
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()  # or the interpreter walks all of torch's objects once more on its way out
    return status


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
