"""The filter process: answers the worker's requests until there are no more."""

from __future__ import annotations

import os

from ._calls import Runner
from ._wire import Channel


def main() -> None:
    channel = Channel()
    runner = None
    while frame := channel.receive():
        head = frame[0]
        if head["op"] == "describe":
            from ._describe import describe

            channel.send(describe(head))
        elif head["op"] == "load":
            runner = Runner(channel, head)
        elif runner:
            runner.serve(*frame)
            if runner.failed:
                os._exit(1)
        del frame  # The next can then take the same memory.
    # Threads that a filter left behind must not keep the process alive.
    os._exit(0)
