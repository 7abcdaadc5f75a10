"""Makes the calls that a request asks for."""

from __future__ import annotations

import os
from io import BytesIO
from sys import getrefcount
from time import perf_counter_ns

from ._alarm import Alarm
from ._imports import Importer
from ._inputs import Column, fresh
from ._observe import Observer
from ._pieces import Pieces
from ._results import INLINE_BYTES, Results
from ._returned import Returned
from ._workdir import Workdir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from ._saving import Saver
    from ._wire import Channel, Head

    #: For each item, the call is `function(decode(item))`.
    Calls = tuple[Callable[[Any], Any], Callable[[Any], Any], Iterable[Any]]

#: The values of a smaller batch are likely to be too large, or too few to matter.
_WORTH_PICKLING = 8
_PICKLED = (dict, list)
#: The references to a value that nothing else holds: a variable, a list, and that of the count.
_UNSHARED = 3


class Runner:
    """The steps that share this process."""

    def __init__(self, channel: Channel, load: Head) -> None:
        python = load["python"]
        self._channel = channel
        self._by_hand: bool = load["by_hand"]
        self._steps = {step["step"]: step for step in load["steps"]}
        self._alarm = Alarm(watch_prints=not self._by_hand)
        self._workdir = Workdir(python, load["outbox"], self._alarm.ring)
        self._observer = Observer(python, load["steps"], self._workdir)
        self._importer = Importer(python, self._observer)
        self._entries: dict[int, Any] = {}
        self._instance: Any = None
        self._state: str = load["state"]
        self._savers: dict[int, Saver] = {}
        #: By step, the outputs of its latest frame, and whether they are pickles.
        self._held: dict[int, tuple[Pieces, bool]] = {}
        self._returned = Returned()
        self._payload = BytesIO()
        self._has_inputs = False
        self.failed = False

    def serve(self, request: Head, sizes: Sequence[int], payload: bytes) -> None:
        step, part = self._steps[request["step"]], request["part"]
        budget = perf_counter_ns() + request["budget"]
        self._alarm.set(budget, request["count"])
        if part in ("start", "restore") or "start" not in step["python"]["parts"]:
            self._instance = None
            self._workdir.tidy()
        self._has_inputs = part not in ("save", "restore")
        function = self._function(step, part)
        calls = self._plan(function, step, request, Pieces(payload, sizes))
        # Its memory can serve for the outputs that take its place.
        self._held.pop(step["step"], None)
        # A file that the code names is no source if the first calls turn out to write it.
        news = list if part in ("start", "restore") else self._observer.news
        is_stateful = "start" in step["python"]["parts"]
        # The worker may refuse a pickle, and an instance must learn of its first failure at once.
        may_pickle = request["count"] >= _WORTH_PICKLING and not is_stateful
        results = Results(self._channel, self._workdir, news, self._payload, may_pickle)
        self._observer.running = step["step"]
        kept = self._returned.begin(step["step"])
        self._call_each(calls, results, budget, is_stateful, kept if may_pickle else None)
        self._observer.running = None
        outputs, are_pickles = self._held[step["step"]] = results.send(last=True)
        self._returned.end(len(outputs) if are_pickles and not results.calls_sent else None)

    def _function(self, step: Head, part: str) -> Callable[..., Any]:
        if step["step"] not in self._entries:
            self._entries[step["step"]] = self._import(step["python"])
            self._workdir.keep_all()
            if step["python"]["checkpoints"] and not self._by_hand:
                from ._saving import Saver

                self._savers[step["step"]] = Saver(self._state, self._workdir, step["python"])
        entry = self._entries[step["step"]]
        if part == "save":
            return lambda: self._savers[step["step"]].save(self._instance)
        if part == "restore":
            return lambda: setattr(self, "_instance", self._savers[step["step"]].restore())
        if part == "start":

            def start(*positional: Any, **named: Any) -> None:
                self._instance = entry(*positional, **named)

            return start
        target = self._instance if "start" in step["python"]["parts"] else entry
        function: Callable[..., Any] = target.finish if part == "finish" else target
        return function

    def _import(self, python: Head) -> Any:
        try:
            return self._importer.entry(python["module"], python["file"], python["name"])
        except BaseException as error:
            failure, frames = error, error.__traceback__

            def fail(*_: object, **__: object) -> None:
                raise failure.with_traceback(frames)

            return fail

    def _plan(
        self, function: Callable[..., Any], step: Head, request: Head, pieces: Pieces
    ) -> Calls:
        count, columns, start = request["count"], {}, 0
        for head in request["inputs"]:
            if "held" in head:
                columns[head["name"]] = self._held_column(head, count)
            else:
                own, start = pieces.part(start, count), start + count
                columns[head["name"]] = Column(head, own, self._channel, self._workdir)
        arguments = step["python"]["parts"].get(request["part"], [])
        simple = self._plan_simply(function, arguments, step["params"], columns)
        if simple:
            return simple

        def getter(argument: Head) -> Callable[[int], Any]:
            source, name = argument["source"], argument["name"]
            if source == "input":
                return columns[name].getter(argument["form"], argument["shape"])
            if source == "param":
                return lambda _: fresh(step["params"][name])
            labels: list[Any] = request["keys" if source == "key" else "metas"]
            return labels.__getitem__

        positional = [getter(argument) for argument in arguments if argument["positional"]]
        named = [(it["name"], getter(it)) for it in arguments if not it["positional"]]

        def call(at: int) -> Any:
            if not named:
                return function(*[get(at) for get in positional])
            return function(*[get(at) for get in positional], **{n: get(at) for n, get in named})

        return call, int, range(count)

    def _held_column(self, head: Head, count: int) -> Column:
        held, are_pickles = self._held[head["held"]["step"]]
        own = held.part(head["held"]["start"], count)
        if not are_pickles:
            return Column(head, own, self._channel, self._workdir)
        from ._handover import PickledColumn

        column = PickledColumn(head, own, self._channel, self._workdir)
        column.returned = self._returned.take(head["held"], count)
        return column

    def _plan_simply(
        self,
        function: Callable[..., Any],
        arguments: list[Head],
        params: Head,
        columns: dict[str, Column],
    ) -> Calls | None:
        """The usual case: a small document comes first, and the rest are unchangeable params."""
        if not arguments or arguments[0]["source"] != "input" or not arguments[0]["positional"]:
            return None
        first, *rest = arguments
        column = columns[first["name"]]
        form = column.common_form(first["form"])
        if form is None or any(
            other["source"] != "param" or isinstance(params[other["name"]], (list, dict))
            for other in rest
        ):
            return None
        more = [params[other["name"]] for other in rest if other["positional"]]
        named = {other["name"]: params[other["name"]] for other in rest if not other["positional"]}
        call = (lambda value: function(value, *more, **named)) if rest else function
        return call, *column.in_order(form)

    def _call_each(
        self, calls: Calls, results: Results, budget: int, is_stateful: bool, kept: list[Any] | None
    ) -> None:
        """The inner loop. Anything unusual rings the alarm or leaves its first branch."""
        function, decode, items = calls
        alarm, clock = self._alarm, perf_counter_ns
        write, add, ended = results.payload.write, results.sizes.append, results.times.append
        usual: type | None = None
        encode: Any = None
        for item in items:
            try:
                value = function(decode(item))
                if type(value) is not usual:
                    usual, encode = type(value), results.encoder(value)
                if encode:
                    if kept is not None:
                        kept.append(value)
                        if usual not in _PICKLED or getrefcount(kept[-1]) > _UNSHARED:
                            self._returned.give_up()
                            kept = None
                    data = encode(value)
                    size = len(data)
                    if size <= INLINE_BYTES:
                        add(write(data))
                        results.room -= size
                    else:
                        results.add_large(data)
                else:
                    results.add(value)
            except BaseException as error:
                results.fail(self._explain(error))
                self._returned.give_up()
                kept = None
                if is_stateful:
                    budget = alarm.at = 0
            # Freed before the next call, whose large values can then take the same pages.
            value = data = None
            now = clock()
            ended(now)
            if now > alarm.at or results.room < 0:
                alarm.mark(results.calls_sent + len(results.times) - 2)
                if not is_stateful:
                    self._workdir.tidy()
                if now > budget:
                    break
                if results.room < 0:
                    results.send(last=False)
                    self._returned.give_up()
                    kept = None

    def _explain(self, error: BaseException) -> str:
        from . import _tracebacks

        with self._workdir.unobserved:
            message = _tracebacks.explain(error, self._importer.sources, self._has_inputs)
        if self._by_hand:
            self.failed = True
            os.write(2, f"{message}\n".encode())
        return message
