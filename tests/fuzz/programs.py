"""Random programs as people write them by hand: free of races by construction, and with no barriers."""

import contextlib
import itertools
import re
from dataclasses import dataclass, replace

import numpy as np

from fuzz.expressions import Expressions, Index, Scope, Tensor, size
from stratir.script import from_source


@dataclass
class Case:
    """`reference` gives the right answer. `cpu` and `gpu` are what is built, or None where there is no such form."""

    text: str
    reference: object
    cpu: object
    gpu: object
    arguments: list
    needs_ieee: bool = False
    schedule: object = None  # Stands in for both forms: it takes a kind of target, and gives what is built.


class Script:
    def __init__(self):
        self.lines, self._depth, self._numbers = [], 1, itertools.count()

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def line(self, text):
        self.lines.append("    " * self._depth + text)

    @contextlib.contextmanager
    def under(self, header):
        self.line(header + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def function(self, parameters, prologue=()):
        head = ["@T.prim_func", f"def main({', '.join(parameters)}):"]
        return "\n".join(head + ["    " + line for line in prologue] + self.lines) + "\n"


@dataclass(frozen=True)
class Flow:
    """What the control flow around a statement allows."""

    depth: int = 0
    uniform: bool = True  # All threads are here.
    can_meet: bool = True  # A barrier can be put here, if need be by splitting branches.
    can_jump: bool = False

    def inner(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)


class Program:
    """Items 0 to n - 1 each run a random body, and write their own row of each output."""

    def __init__(self, choices, cooperative):
        self.c, self.e, self.s = choices, Expressions(choices), Script()
        self.cooperative = cooperative
        self.prologue = ['T.func_attr({"tirx.noalias": True})'] if choices.chance(50) else []
        self.parameters, self.outputs = [], []

    def case(self):
        c = self.c
        count = c.pick([8, 1, 5, 32, 37, 64, 70, 130])
        self.n = size("n", count) if c.chance(40) else size(count, count)
        if self.n.text == "n":
            self.prologue.append("n = T.int32()")
        scope = Scope((size("p", 5),), values=(("q", "float32"),))
        for number in range(c.between(1, 3)):
            extents = [self.n] if number == 0 else [size(k, k) for k in c.pick([(16,), (3, 8), (7,), (4, 5, 4)])]
            self.parameters.append(Tensor(f"X{number}", self.e.dtype(), tuple(extents)))
            scope = scope.plus(tensor=self.parameters[-1])
        if c.chance(25):
            passed = Tensor("G", self.e.dtype(), (self.n, size(2, 2)))
            self.prologue.append(passed.allocation("sblock_alloc_buffer"))
            self.kernel(scope, [passed])
            scope = scope.plus(tensor=passed)
        outputs = [Tensor(f"Y{k}", self.e.dtype(), (self.n, size(4, 4))) for k in range(c.between(1, 2))]
        self.parameters += outputs
        self.kernel(scope, outputs)
        return self.finish()

    def finish(self):
        special = self.c.chance(15)
        rng = np.random.default_rng(self.c.below(4))
        arguments = [tensor.array(rng, special and tensor.name[0] == "X") for tensor in self.parameters] + [5, 1.5]
        heads = [tensor.declaration() for tensor in self.parameters] + ["p: T.int32", "q: T.float32"]
        text = self.s.function(heads, self.prologue)
        gpu = from_source(text)
        if self.cooperative:
            return Case(text, gpu, gpu, gpu, arguments, special)
        plain = re.sub(r'thread_binding\((.*), thread="blockIdx.x"', r"parallel(\1", text)
        plain = re.sub(r'thread_binding\((.*), thread="threadIdx.x"', r"serial(\1", plain)
        return Case(text, gpu, from_source(plain), gpu, arguments, special)

    def kernel(self, scope, outputs):
        c, s = self.c, self.s
        axes = [("threadIdx.x", c.pick([4, 1, 2, 5, 8, 13, 16, 32, 33, 64]))]
        if self.cooperative and c.chance(35):
            axes.insert(0, ("threadIdx.y", c.pick([2, 3, 4])))
        if self.cooperative and c.chance(15):
            axes.insert(c.below(len(axes) + 1), (c.pick(["vthread.x", "vthread"]), c.pick([2, 3])))
        self.team = int(np.prod([extent for _, extent in axes]))
        self.has_virtual = any(tag.startswith("v") for tag, _ in axes)
        blocks = -(-self.n.high // self.team)
        self.blocks = Index(f"(({self.n} + {self.team - 1}) // {self.team})", blocks, blocks)
        self.block = Index(s.name("b"), 0, blocks - 1)
        with contextlib.ExitStack() as nest:
            nest.enter_context(s.under(f'for {self.block} in T.thread_binding({self.blocks}, thread="blockIdx.x")'))
            scope, member, self.axes = scope.plus(index=self.block), "", {}
            for tag, extent in axes:
                self.axes[tag] = variable = Index(s.name("t"), 0, extent - 1, uniform=False)
                nest.enter_context(s.under(f'for {variable} in T.thread_binding({extent}, thread="{tag}")'))
                scope, member = (
                    scope.plus(index=variable),
                    f"({member} * {extent} + {variable})" if member else variable.text,
                )
            self.member = Index(member, 0, self.team - 1, uniform=False)
            self.item = Index(f"({self.block} * {self.team} + {member})", 0, blocks * self.team - 1, uniform=False)
            if not c.chance(50):
                name = s.name("item")
                s.line(f"{name}{c.pick([': T.let', ''])} = {self.item}")
                self.item = replace(self.item, text=name)
            self.outputs = outputs
            scope = self.statements(scope.plus(index=self.item).plus(index=self.member), Flow(), c.between(1, 7))
            with s.under(f"if {self.item} < {self.n}"):
                for output in outputs:
                    self.fill(scope, output, output.shape[1].high, lambda slot: f"{self.item}, {slot}", update=True)

    def statements(self, scope, flow, count):
        kinds = [self.scalar, self.let, self.assign, self.assign, self.private, self.output]
        if flow.depth < 2:
            kinds += [self.branch, self.branch, self.loop, self.ragged_loop]
        if flow.can_jump:
            kinds += [self.jump] * 2
        if self.cooperative and flow.can_meet:
            kinds += [self.update] * 3
        if self.cooperative and flow.uniform:
            kinds += [self.common] * 4 + [self.histogram] + ([] if self.has_virtual else [self.reduction])
        written = len(self.s.lines)
        for _ in range(count):
            scope = self.c.pick(kinds)(scope, flow) or scope
        if len(self.s.lines) == written:
            self.s.line("pass")
        return scope

    def body(self, scope, flow):
        self.statements(scope, flow, self.c.between(1, 3))

    def fill(self, scope, tensor, slots, place, update=False):
        """Stores to each of this thread's slots. `update` lets the value use what the slot held."""
        slot = Index(self.s.name("j"), 0, slots - 1)
        kind = self.c.pick(["range", "T.vectorized", "T.unroll"])
        with self.s.under(f"for {slot} in {kind}({slots})"):
            element = f"{tensor.name}[{place(slot)}]"
            scope = scope.without(tensor).plus(index=slot)
            value = self.e.value(scope, tensor.dtype)
            if update and tensor.name != "G" and self.c.chance(70):
                value = f"{element} {'!=' if tensor.dtype == 'bool' else '+'} {value}"
            self.s.line(f"{element} = {value}")

    def scalar(self, scope, flow):
        name, dtype = self.s.name("s"), self.e.dtype()
        self.s.line(f"{name} = {self.e.value(scope, dtype)}")
        self.s.line(f"{name} = {self.e.value(scope.plus(value=(name, dtype)), dtype, 1)}")
        return scope.plus(value=(name, dtype))

    def let(self, scope, flow):
        name, dtype = self.s.name("v"), self.e.dtype()
        if self.c.chance(40):
            index = self.e.index(scope)
            self.s.line(f"{name}: T.let = T.int32({index})")
            return scope.plus(index=replace(index, text=name))
        self.s.line(f"{name}: T.let = {self.e.value(scope, dtype)}")
        return scope.plus(value=(name, dtype))

    def assign(self, scope, flow):
        targets = [(name, dtype) for name, dtype in scope.values if name[0] == "s"]
        targets += [
            (f"{tensor.name}[{self.e.within(self.e.index(scope), tensor.shape[0])}]", tensor.dtype)
            for tensor in scope.tensors
            if tensor.scope == "local"
        ]
        if not targets:
            return self.scalar(scope, flow)
        target, dtype = self.e.recent(targets)
        value = self.e.value(scope, dtype)
        self.s.line(f"{target} = {value}" if dtype == "bool" else f"{target} {self.c.pick(['+=', '=', '-='])} {value}")
        return scope

    def private(self, scope, flow):
        slots = self.c.pick([2, 1, 4, 3, 8])
        tensor = Tensor(self.s.name("L"), self.e.dtype(), (size(slots, slots),), "local")
        self.s.line(tensor.allocation())
        self.fill(scope, tensor, slots, str)
        return scope.plus(tensor=tensor)

    def output(self, scope, flow):
        output = self.c.pick(self.outputs)
        if output.name != "G":
            with self.s.under(f"if {self.item} < {self.n}"):
                self.fill(scope, output, self.c.between(1, 4), lambda slot: f"{self.item}, {slot}", update=True)

    def own_places(self, tensor):
        """How many elements of a common tensor each thread writes, and where: no two threads write the same."""
        who = self.axes["threadIdx.x"] if tensor.scope == "warp" else self.member
        count = who.high + 1
        slots = tensor.shape[-1].high // count
        turned = self.c.pick([who.text, f"({count - 1} - {who})", f"(({who} + {self.c.between(1, 9)}) % {count})"])
        pattern = self.c.pick([f"{{}} * {count} + {turned}", f"{turned} * {slots} + {{}}"])
        return slots, pattern.format

    def common(self, scope, flow):
        kind = self.c.pick(["shared", "shared", "shared", "shared.dyn", "warp"])
        count = self.axes["threadIdx.x"].high + 1 if kind == "warp" else self.team
        elements = count * self.c.pick([1, 2, 4])
        if kind == "warp" and self.has_virtual:
            kind, elements = "shared", self.team
        tensor = Tensor(self.s.name("S"), self.e.dtype(), (size(elements, elements),), kind)
        self.s.line(tensor.allocation())
        self.fill(scope, tensor, *self.own_places(tensor))
        return scope.plus(tensor=tensor)

    def update(self, scope, flow):
        tensors = [tensor for tensor in scope.tensors if tensor.name[0] == "S"]
        if tensors:
            tensor = self.e.recent(tensors)
            self.fill(scope, tensor, *self.own_places(tensor), update=True)

    def histogram(self, scope, flow):
        dtype = self.c.pick(["int32", "uint32", "float32"])
        tensor = Tensor(self.s.name("S"), dtype, (size(self.team, self.team),), "shared")
        self.s.line(tensor.allocation())
        self.s.line(f"{tensor.name}[{self.member}] = {self.e.literal(dtype)}")
        place = self.e.within(self.e.index(scope), tensor.shape[0])
        # Virtual threads that differ in nothing would count as one.
        value = f'{self.e.term(scope, dtype)} + T.Cast("{dtype}", {self.member} % 5)'
        self.s.line(f"T.atomic_{self.c.pick(['add', 'min', 'max'])}(T.address_of({tensor.name}[{place}]), {value})")
        return scope.plus(tensor=tensor)

    def reduction(self, scope, flow):
        c, s, dtype = self.c, self.s, self.e.dtype()
        threads = c.pick([[axis] for axis in self.axes.values()] + [list(self.axes.values())])
        combine, identity = self.e.combiner(dtype)
        result = Tensor(s.name("R"), dtype, (size(1, 1),), "local")
        s.line(result.allocation())
        term = s.name("v")
        s.line(f"{term}: T.let = {self.e.term(scope, dtype)}")
        reducer = f"T.comm_reducer(lambda x, y: {combine.format('x', 'y')}, [{identity}])"
        wanted = self.e.condition(scope) if c.chance(30) else "T.bool(True)"
        with s.under(f'with T.attr({reducer}, "reduce_scope", T.int32(0))'):
            names = ", ".join(axis.text for axis in threads)
            s.line(f"T.tvm_thread_allreduce(T.uint32(1), {term}, {wanted}, {result.name}[0], {names})")
        return scope.plus(value=(f"{result.name}[0]", dtype))

    def branch(self, scope, flow):
        uniform = self.c.chance(35)
        condition = self.e.condition(scope.uniform()) if uniform else self.e.value(scope, "bool", 1)
        inner = flow.inner(uniform=flow.uniform and uniform)
        with self.s.under(f"if {condition}"):
            self.body(scope, inner)
        if self.c.chance(40):
            with self.s.under("else"):
                self.body(scope, inner)

    def loop(self, scope, flow):
        counter, trips = self.s.name("k"), self.c.between(0, 3)
        kind, extent = self.c.pick([("range", trips), ("T.unroll", trips), ("range", f"p - {5 - trips}")])
        with self.s.under(f"for {counter} in {kind}({extent})"):
            self.body(scope.plus(index=Index(counter, 0, max(trips - 1, 0))), flow.inner(can_jump=False))

    def ragged_loop(self, scope, flow):
        """Each thread has its own number of trips, and may leave early."""
        counter, inner = self.s.name("k"), flow.inner(uniform=False, can_meet=False, can_jump=True)
        trips = f"{self.e.value(scope, 'int32', 1)} % 4"
        if self.c.chance(50):
            with self.s.under(f"for {counter} in range({trips})"):
                self.body(scope.plus(index=Index(counter, 0, 3, uniform=False)), inner)
            return
        self.s.line(f"{counter} = {trips}")
        with self.s.under(f"while {counter} > 0"):
            self.s.line(f"{counter} -= 1")
            self.body(scope.plus(index=Index(counter, 0, 3, uniform=False)), inner)

    def jump(self, scope, flow):
        with self.s.under(f"if {self.e.value(scope, 'bool', 1)}"):
            self.s.line(self.c.pick(["break", "continue"]))


def independent_items(choices):
    return Program(choices, cooperative=False).case()


def cooperating_threads(choices):
    return Program(choices, cooperative=True).case()
