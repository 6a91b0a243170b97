"""Random pipelines of blocks under random schedules. The right answer is that of the pipeline as it was written."""

import contextlib

import numpy as np

import stratir
from fuzz.expressions import Expressions, Index, Scope, Tensor, size
from fuzz.programs import Case, Script
from stratir.script import from_source


class Pipeline:
    def __init__(self, choices):
        self.c, self.e, self.s = choices, Expressions(choices), Script()
        extents = [choices.pick([4, 1, 6, 7, 8, 12, 16, 19, 32]) for _ in range(3)]
        self.sizes = [size(extent, extent) for extent in extents]
        self.prologue = ['T.func_attr({"tirx.noalias": True})']
        if choices.chance(25):
            self.sizes[0] = size("n", extents[0])
            self.prologue.append("n = T.int32()")
        shapes = [tuple(self.sizes[:2]), tuple(self.sizes[1:])][: choices.between(1, 2)]
        self.inputs = [Tensor(f"X{k}", self.e.dtype(), shape) for k, shape in enumerate(shapes)]
        self.tensors, self.stages = list(self.inputs), []
        for _ in range(choices.between(1, 3)):
            self.stage()
        for tensor in self.tensors[len(self.inputs) : -1]:
            self.prologue.append(tensor.allocation("sblock_alloc_buffer"))
        self.parameters = [*self.inputs, self.tensors[-1]]
        self.text = self.s.function([tensor.declaration() for tensor in self.parameters], self.prologue)

    def read(self, tensor, axes):
        """An element that follows the block's axes, as in real operators. `axes` are (variable, extent)."""
        places, guards = [], []
        for extent in tensor.shape:
            fitting = [variable for variable, other in axes if other == extent and variable not in places]
            kind = self.c.below(8) if fitting else 7
            if kind == 7:
                places.append(self.e.within(self.e.index(Scope(tuple(v for v, _ in axes)), 1), extent))
                continue
            variable = self.c.pick(fitting)
            places.append({5: f"{extent} - 1 - {variable}", 6: f"{variable} - 1"}.get(kind, variable))
            guards += [f"{variable} >= 1"] if kind == 6 else []
        element = f"{tensor.name}[{', '.join(map(str, places))}]"
        if guards:
            element = f"T.if_then_else({' and '.join(guards)}, {element}, {self.e.literal(tensor.dtype)})"
        return element, tensor.dtype

    def stage(self):
        c, s, dtype = self.c, self.s, self.e.dtype()
        extents = c.shuffled(self.sizes)[: c.between(1, 3)]
        spatial = c.between(1, len(extents))
        tensor = Tensor(s.name("B"), dtype, tuple(extents[:spatial]))
        axes = [(Index(s.name("v"), 0, extent.high - 1), extent) for extent in extents]
        operands = [self.read(source, axes) for source in (self.tensors[-1], self.e.recent(self.tensors))]
        reduces = spatial < len(extents)
        of = "int32" if reduces and dtype.startswith(("float", "bfloat")) else dtype
        a, b = (self.e.convert(*operand, of) for operand in operands)
        value = f"({a} != {b})" if of == "bool" else c.pick(["{}", "({} + {})", "T.max({}, {})"]).format(a, b)
        if of != dtype:
            value = (
                f'T.Cast("{dtype}", {value} % 3 - 1)' if dtype != "bfloat16" else f'T.Cast("{dtype}", {value} % 9 // 8)'
            )
        loops = [s.name("i") for _ in axes]
        element = f"{tensor.name}[{', '.join(variable.text for variable, _ in axes[:spatial])}]"
        with s.under(f"for {', '.join(loops)} in T.grid({', '.join(map(str, extents))})"):
            with s.under(f'with T.sblock("{tensor.name}")'):
                kinds = "S" * spatial + "R" * (len(axes) - spatial)
                s.line(f'{", ".join(v.text for v, _ in axes)} = T.axis.remap("{kinds}", [{", ".join(loops)}])')
                if reduces:
                    combine, identity = self.e.combiner(dtype)
                    with s.under("with T.init()"):
                        s.line(f"{element} = {self.e.literal(dtype) if c.chance(25) else identity}")
                    value = combine.format(element, value)
                s.line(f"{element} = {value}")
        self.tensors.append(tensor)
        self.stages.append((tensor.name, spatial))

    def case(self, schedule, for_gpu):
        reference = from_source(self.text)
        scheduler = Scheduler(self.c, reference)
        schedule(scheduler, self.stages)
        scheduled = scheduler.sch.mod["main"]
        rng = np.random.default_rng(0)
        text = f"{self.text}\n{scheduler.sch.trace}\n\n{scheduled.script()}"
        arguments = [tensor.array(rng) for tensor in self.parameters]
        return Case(text, reference, None if for_gpu else scheduled, scheduled if for_gpu else None, arguments)


def refusable():
    """A primitive may be refused, which leaves the schedule as it was."""
    return contextlib.suppress(stratir.ScheduleError)


class Scheduler:
    def __init__(self, choices, function):
        self.c, self.sch = choices, stratir.Schedule(function)

    def factor(self):
        return self.c.pick([2, 1, 3, 4, 8, 5])

    def any_step(self, blocks):
        """One primitive on any block, whether or not it makes sense. `blocks` gains those that it makes."""
        c, sch = self.c, self.sch
        block, other = c.pick(blocks), c.pick(blocks)
        loops, other_loops = sch.get_loops(block), sch.get_loops(other)
        if not loops or not other_loops:
            return
        at = c.below(len(loops))
        loop, scope = loops[at], c.pick(["global", "local"])
        steps = [
            lambda: sch.split(loop, [None, self.factor()]),
            lambda: sch.split(loop, c.shuffled([None, self.factor(), self.factor()])),
            lambda: sch.reorder(*c.shuffled(loops[at:])),
            lambda: sch.fuse(*loops[at : at + 2]),
            lambda: sch.compute_at(block, c.pick(other_loops), preserve_unit_loops=c.chance(30)),
            lambda: sch.compute_at(block, c.pick(sch.get_loops(c.pick(sch.get_consumers(block) or [other])) or loops)),
            lambda: sch.reverse_compute_at(block, c.pick(other_loops)),
            lambda: (sch.compute_inline(block), blocks.remove(block)),
            lambda: (sch.reverse_compute_inline(block), blocks.remove(block)),
            lambda: blocks.append(sch.cache_read(block, c.below(2), scope)),
            lambda: blocks.append(sch.cache_write(block, 0, scope)),
            lambda: blocks.append(sch.rfactor(loop, 0)),
            lambda: blocks.append(sch.decompose_reduction(block, loop)),
            lambda: sch.storage_align(block, 0, 0, 4, 1),
            lambda: sch.vectorize(sch.split(loops[-1], [None, c.pick([4, 8, 16, 3])])[1]),
            lambda: sch.unroll(sch.split(loop, [None, self.factor()])[1]),
            lambda: sch.parallel(loop),
        ]
        c.pick(steps)()

    def for_the_cpu(self, stages):
        blocks = [self.sch.get_sblock(name) for name, _ in stages]
        for _ in range(self.c.between(1, 14)):
            with refusable():
                self.any_step(blocks)

    def for_a_gpu(self, stages):
        """From the last stage back. Each is inlined, staged inside its consumer's kernel, or made a kernel."""
        self.kernels = {}
        for number, (name, spatial) in reversed(list(enumerate(stages))):
            block = self.sch.get_sblock(name)
            if number < len(stages) - 1 and self.c.chance(60):
                with self.all_or_none():
                    if self.c.chance(40) or not self.stage_in_consumer(block, spatial, stages[number + 1][0]):
                        self.sch.compute_inline(block)
                    continue
            reduces = spatial < len(self.sch.get_loops(block))
            (self.across_threads if reduces and self.c.chance(40) else self.tiled)(block, name, spatial)

    def cooperate(self, block, place, threads, rank=None):
        """Computes `block` at the loop `place`, with its first `rank` loops spread over the threads."""
        sch = self.sch
        depth = len(sch.get_loops(block))
        sch.compute_at(block, place, preserve_unit_loops=True)
        loops = sch.get_loops(block)[-depth:][:rank]
        vector = self.c.pick([1, 2, 4])
        *outer, lanes = sch.split(sch.fuse(*loops), [None, *(extent for _, extent in threads), vector])
        for loop, (tag, _) in zip(outer[1:], threads, strict=True):
            sch.bind(loop, tag)
        with refusable():
            sch.vectorize(lanes)

    def stage_in_consumer(self, block, spatial, consumer):
        if consumer not in self.kernels or len(self.sch.get_consumers(block)) != 1:
            return False
        block_loop, thread_loop, threads = self.kernels[consumer]
        if self.c.chance(50):
            self.sch.compute_at(block, thread_loop)
            self.sch.set_scope(block, 0, "local")
        else:
            self.sch.set_scope(block, 0, self.c.pick(["shared", "shared.dyn"]))
            self.cooperate(block, block_loop, threads, spatial)
        return True

    def tiled(self, block, name, spatial):
        c, sch = self.c, self.sch
        loops = sch.get_loops(block)
        mine, reducing = loops[:spatial], loops[spatial:]
        groups = [sch.fuse(*mine[:-1]), mine[-1]] if spatial > 1 and c.chance(60) else [sch.fuse(*mine)]
        threads = [(f"threadIdx.{'yx'[2 - len(groups) + k]}", self.factor()) for k in range(len(groups))]
        tiles = [
            sch.split(loop, [None, c.pick([1, 2]), extent, c.pick([1, 2, 4])])
            for loop, (_, extent) in zip(groups, threads, strict=True)
        ]
        steps = sch.split(sch.fuse(*reducing), [None, self.factor()]) if reducing else []
        levels = list(zip(*tiles, strict=True))
        sch.reorder(*levels[0], *levels[1], *levels[2], *steps, *levels[3])
        for level, stem in zip(levels, ["blockIdx", "vthread", "threadIdx"], strict=False):
            for loop, (tag, _) in zip(level, threads, strict=True):
                sch.bind(loop, stem + tag[-2:])
        place = steps[0] if steps else levels[2][-1]
        if c.chance(50):
            with self.all_or_none():
                self.sch.reverse_compute_at(self.sch.cache_write(block, 0, "local"), levels[2][-1])
        for operand in range(c.below(3)):
            with self.all_or_none():
                self.cooperate(self.sch.cache_read(block, operand, "shared"), place, threads)
        if steps and c.chance(50):
            with refusable():
                self.sch.decompose_reduction(block, steps[0])
        with refusable():
            c.pick([self.sch.unroll, self.sch.vectorize])(levels[3][-1])
        self.kernels[name] = (levels[0][-1], levels[2][-1], threads)

    @contextlib.contextmanager
    def all_or_none(self):
        """A cache that cannot be moved into its kernel would stand outside all threads."""
        before = self.sch.copy()
        try:
            yield
        except stratir.ScheduleError:
            self.sch = before

    def across_threads(self, block, name, spatial):
        c, sch = self.c, self.sch
        loops = sch.get_loops(block)
        blocks, rows = sch.split(sch.fuse(*loops[:spatial]), [None, c.pick([1, 2, 3])])
        steps, lanes = sch.split(sch.fuse(*loops[spatial:]), [None, c.pick([4, 1, 5, 8, 32, 48, 64])])
        if c.chance(50):
            sch.reorder(lanes, steps)
        for loop, tag in ((blocks, "blockIdx.x"), (rows, "threadIdx.y"), (lanes, "threadIdx.x")):
            sch.bind(loop, tag)


def scheduled_for_the_cpu(choices):
    return Pipeline(choices).case(Scheduler.for_the_cpu, for_gpu=False)


def scheduled_for_a_gpu(choices):
    return Pipeline(choices).case(Scheduler.for_a_gpu, for_gpu=True)
