"""The `lookonce` command's first steps, which come before its slow imports."""

import os
import signal


def main() -> None:
    # Linux drops a signal that process 1, as in a container, has no handler for. This one does what
    # any other process would, and the kernel then ends the children.
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    from lookonce import cli

    cli.main()


if __name__ == "__main__":
    main()
