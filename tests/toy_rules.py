"""Rules with one knob whose options are known to be fast, slow or faulty, for the tuner's tests."""

import stratir
from stratir import te
from stratir._tune import records, standings
from stratir.script import from_source

SLOW, FAST, WRONG, CRASHING, HANGING, UNBUILDABLE, AS_SLOW = range(7)

FAULTS = {
    WRONG: "Y[3, 5] = T.float32(9)",
    CRASHING: 'T.evaluate(T.call_extern("int32", "abort"))',
    HANGING: "while X[0, 0] < T.float32(5):\n        Y[0, 0] = Y[0, 0] + T.float32(1)",
    UNBUILDABLE: 'T.evaluate(T.call_extern("int32", "no_such_function"))',
}
FAULTY = """
@T.prim_func
def main(X: T.Buffer((256, 1024), "float32"), Y: T.Buffer((256, 1024), "float32")):
    for i, j in T.grid(256, 1024):
        Y[i, j] = X[i, j] * T.float32(2)
    {}
"""


def doubling(names=("X", "Y"), rows=256):
    x = te.placeholder((rows, 1024), name=names[0])
    return te.create_prim_func([x, te.compute(x.shape, lambda i, j: x[i, j] * 2, name=names[1])])


def use(monkeypatch, options, default=SLOW, instead=None):
    def schedule_with(module, target, choices):
        chosen = choices.get("order", default)
        sch = stratir.Schedule(from_source(FAULTY.format(FAULTS[chosen])) if chosen in FAULTS else instead or module)
        if chosen not in FAULTS:
            i, j = sch.get_loops("Y")
            if chosen != FAST:
                # Down the columns, in one loop so that no vector code comes of it.
                sch.reorder(j, i)
                i = sch.fuse(j, i)
            sch.annotate(i, "option", chosen)
        return sch, [("order", sorted({default, *options}), chosen)]

    monkeypatch.setattr(standings, "schedule_with", schedule_with)
    monkeypatch.setattr(records, "schedule_with", schedule_with)


def option_of(sch):
    return next(option for option in range(7) if f'"option": {option}' in sch.mod.script())
