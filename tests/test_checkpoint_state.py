"""Wherever a Python filter keeps its state, a checkpoint restores it or is refused."""

import pytest

from test_checkpoints import COUNT, SUM, SUMS, calls, once_each_but, prepare

STOP = 8
FILTER = """
import array, collections, dataclasses, decimal, enum, functools, hashlib, io, itertools
import logging, pathlib, random, re, sqlite3, threading, types, typing
{top}

class Step:
    def __init__(self):
        {start}

    def __call__(self, n: int):
        {add}
        visit(n)

    def finish(self):
        return int({total})
"""
NUMPY = "import numpy as np\n"
APPEND, READ = "open({!r}, 'a').write('x' * n)", "len(open({!r}).read())"
HARMLESS = """
LOCK, LOG, WORD = threading.Lock(), logging.getLogger('f'), re.compile('a')
BEGAN, HERE, Maybe = time.time(), pathlib.Path.cwd(), typing.Optional[int]
Pair, Colour = collections.namedtuple('Pair', 'a b'), enum.IntEnum('Colour', 'RED')
class Mode(enum.Enum): ON = 1
@dataclasses.dataclass
class Row: cells: list = dataclasses.field(default_factory=list)
@functools.lru_cache(maxsize=4)
def unused(n): return n
from os import environ, stat
from random import choice
from sys import stderr
import abc, contextlib, datetime, struct
DAY, PACK = datetime.date(2020, 1, 1), struct.Struct('i')
class Base(abc.ABC, typing.Generic[typing.TypeVar('T')]):
    @property
    def one(self): return super().__hash__()
    @functools.cached_property
    def two(self): return 2
@contextlib.contextmanager
def held(): yield
"""
COUNTER = """
def counter():
    total = 0
    def add(n):
        nonlocal total
        total += n
        return total
    return add
add = counter()
"""
DECORATED = """
def counted(f):
    def wrapper(n): wrapper.total += f(n)
    wrapper.total = 0
    return wrapper
@counted
def add(n): return n
"""
LOCKED = """
class Box:
    __slots__ = 'lock', 'total'
BOX = Box()
BOX.lock, BOX.total = threading.Lock(), 0
"""
TABLE = "@functools.{}\ndef table(size): return [0] * size"
# The top of the file, `__init__`, what a call does, and how to get the sum.
RESTORED = {
    "harmless": (HARMLESS, "self.t, self.l = 0, LOCK", "self.t += n * Mode.ON.value", "self.t"),
    "closure": (COUNTER, "pass", "add(n)", "add(0)"),
    "decorator": (DECORATED, "pass", "add(n)", "add.total"),
    "default": ("S = []\ndef add(n, s=S): s.append(n)", "pass", "add(n)", "sum(S)"),
    "keyword": ("def f(*, s=[]): return s", "pass", "f().append(n)", "sum(f())"),
    "cache": (TABLE.format("cache"), "pass", "table(size=1)[0] += n", "table(size=1)[0]"),
    "locked": (LOCKED, "pass", "BOX.total += n", "BOX.total"),
    "method": ("S = set()\nadd = S.add", "pass", "add(n)", "sum(S)"),
    "alias": ("S = {'a': []}", "self.s = S['a']", "self.s.append(n)", "sum(S['a'])"),
    "counter": ("S = collections.Counter()", "self.s = S", "self.s[1] += n", "S[1]"),
    "namespace": ("S = types.SimpleNamespace(t=0)", "pass", "S.t += n", "S.t"),
    "text": ("S = io.StringIO()\nput = S.write", "pass", "put('x' * n)", "len(S.getvalue())"),
    "array": ("S = (array.array('q'),)", "self.s = S[0]", "self.s.append(n)", "sum(S[0])"),
    "count": ("S = itertools.count(1)", "self.t = 0", "self.t += next(S)", "self.t"),
    "random": (
        "",
        "random.seed(1); self.draw, self.own, self.t = random.random, random.Random(1), 0",
        "self.t += n * ([self.draw, random.random][n % 2]() == self.own.random())",
        "self.t",
    ),
    "unseeded": (
        NUMPY + "R = np.random.default_rng()",
        "self.t = 0",
        "self.t += n; R.random()",
        "self.t",
    ),
    "views": (
        NUMPY,
        "self.a = np.zeros((3, 4), order='F'); self.v = self.a[1:, ::-2]",
        "self.v += n",
        "self.a[2, 1]",
    ),
    "global view": (NUMPY + "A = np.zeros(4)\nV = A[2:]", "self.v = V[1:]", "self.v += n", "A[3]"),
    "constants": (
        NUMPY + "from numpy import mean, sin, float32\nfrom numpy.random import rand\n"
        "K, T, ONES = np.int64(1), np.dtype('f4'), np.broadcast_to(1, 3)",
        "self.t, self.ones = 0, ONES",
        "self.t += n * K * self.ones[0]",
        "self.t",
    ),
    "large": (NUMPY + "A = np.zeros(2_200_000)", "pass", "A[-1] += n", "A[-1]"),
    "folder": ("os.mkdir('out')", "pass", APPEND.format("out/a"), READ.format("out/a")),
    "chdir": ("", "os.mkdir('o'); os.chdir('o')", APPEND.format("a"), READ.format("a")),
    "decimal": ("", "decimal.getcontext().prec = 78", "pass", "decimal.getcontext().prec"),
}
# And what the warning says.
REFUSED = {
    "hash": (
        "H = hashlib.md5()",
        "pass",
        "H.update(b'x' * n)",
        "78 * (H.digest() == hashlib.md5(b'x' * 78).digest())",
        "`f.H` holds",
    ),
    "sqlite": (
        "DB = sqlite3.connect(':memory:')\nDB.execute('create table t(n)')",
        "pass",
        "DB.execute('insert into t values(?)', [n])",
        "DB.execute('select sum(n) from t').fetchone()[0]",
        "`f.DB` holds",
    ),
    "generator": (
        "G = (n for n in range(1, 99))",
        "self.t = 0",
        "self.t += next(G)",
        "self.t",
        "`f.G`",
    ),
    "lru": (TABLE.format("lru_cache(4)"), "pass", "table(1)[0] += n", "table(1)[0]", "`f.table`"),
    "memmap": (
        NUMPY,
        "self.m = np.memmap('m', 'i8', 'w+', shape=1)",
        "self.m += n; self.m.flush()",
        "np.fromfile('m', 'i8')[0]",
        "mapped to a file",
    ),
    "subclass": (
        NUMPY,
        "self.a = np.zeros(2); self.v = self.a.view(np.recarray)",
        "self.a += n",
        "self.v[0]",
        "share memory",
    ),
    "imported file": (
        "open('a', 'w').close()",
        "pass",
        APPEND.format("a"),
        READ.format("a"),
        "an import made",
    ),
    "late import": (
        "",
        "pass",
        "import helper; helper.total += n",
        "__import__('helper').total",
        "imported helper",
    ),
    "other import": (
        "ID, S = os.urandom(8), []",
        "self.id = ID",
        "S.append(n)",
        "sum(S) * (self.id == ID)",
        "earlier import",
    ),
}


@pytest.mark.parametrize("case", [*RESTORED, *REFUSED])
def test_state_is_restored_or_refused(project, case):
    top, start, add, total, *why = {**RESTORED, **REFUSED}[case]
    prepare(project, [STOP], code=FILTER.format(top=top, start=start, add=add, total=total))
    project.write("helper.py", "total = 0")
    run = project.run()
    assert project.lines("sum") == ["78"]
    if why:
        assert "could not be decoded" not in run.says(*why).stderr
    else:
        assert calls(project) == once_each_but([STOP]), run.stderr


IN_A_GLOBAL = "SEEN = []\n" + SUM.replace(
    "self.total += n * self.factor", "SEEN.append(n); self.total = sum(SEEN) * self.factor"
)


@pytest.mark.parametrize("checkpoint", ["1ms", "off"])
def test_a_retry_does_not_meet_the_globals_of_the_failed_attempt(project, checkpoint):
    more = f"checkpoint: {checkpoint}, retries: 1"
    prepare(project, [STOP], "raise ValueError", IN_A_GLOBAL, more)
    project.run("-j", "1")
    assert project.lines("sum") == SUMS


def test_a_fresh_start_does_not_meet_the_globals_of_a_useless_checkpoint(project):
    prepare(project, [STOP], code=IN_A_GLOBAL + "\n    def __getstate__(self): return {'a': 0}\n")
    project.run().says("failed after resuming")
    assert project.lines("sum") == SUMS


@pytest.mark.parametrize(("checkpoint", "is_examined"), [("1h", True), ("off", False)])
def test_globals_are_left_alone_without_checkpoints(project, checkpoint, is_examined):
    spy = "class Spy(int):\n    def __reduce_ex__(self, _): visit(0); return int, ()\nSPY = Spy()\n"
    prepare(project, [], code=spy + SUM, more=f"checkpoint: {checkpoint}")
    project.run()
    assert (0 in calls(project), calls(project)[-1]) == (is_examined, COUNT)


def test_one_instances_trouble_does_not_cost_the_next_its_checkpoints(project):
    code = """
class Step:
    def __init__(self, key):
        self.total, self.unsavable = 0, key == 'a' and (n for n in [])

    def __call__(self, n):
        self.total += int(n['n'])
        if self.unsavable and int(n['n']) == 5:
            os._exit(1)
        visit(int(n['n']))

    def finish(self):
        return self.total
"""
    prepare(project, [STOP], code=code, more="checkpoint: 1ms, by: site")
    project.write("n.csv", "n,site\n" + "".join(f"{n},{'ab'[n > 5]}\n" for n in range(1, 10)))
    project.edit("levada.yaml", "lines: n.txt", "rows: n.csv, key: n")
    project.run("-j", "1", code=1)
    assert [n for n in calls(project) if n > 5] == [6, 7, 8, 8, 9]
