"""The entry point."""

import signal
import sys

INTERRUPTED = 130  # as a shell reports Ctrl-C


def main() -> None:
    # While packages load there is nothing to clean up, and some would turn a KeyboardInterrupt into another error.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from harness.cli.app import make_app, run

    app = make_app()
    try:
        signal.signal(signal.SIGINT, handler)
        run(app)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
