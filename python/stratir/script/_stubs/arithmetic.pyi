"""Operators by name, and the math functions."""

from typing import Protocol

from stratir.script._stubs.kinds import DType, Operand, Value

class _Unary(Protocol):
    def __call__(self, x: Operand, /, *, dtype: DType = ...) -> Value: ...

class _Binary(Protocol):
    def __call__(self, x: Operand, y: Operand, /, *, dtype: DType = ...) -> Value: ...

class _Operator(Protocol):
    def __call__(self, a: Operand, b: Operand, dtype: DType = ...) -> Value: ...

class _Node(Protocol):
    def __call__(self, a: Operand, b: Operand) -> Value:
        """The operation as it is written, with nothing folded."""

add: _Operator
"""`a + b`."""
subtract: _Operator
"""`a - b`."""
multiply: _Operator
"""`a * b`."""
div: _Operator
"""`a / b`, which on integers rounds towards zero."""
truncdiv: _Operator
"""The quotient, rounded towards zero."""
truncmod: _Operator
"""The remainder, with the sign of `a`."""
floordiv: _Operator
"""`a // b`."""
floormod: _Operator
"""`a % b`, with the sign of `b`."""
min: _Operator
"""The lesser."""
max: _Operator
"""The greater."""
bitwise_and: _Operator
"""`a & b`."""
bitwise_or: _Operator
"""`a | b`."""
bitwise_xor: _Operator
"""`a ^ b`."""
shift_left: _Operator
"""`a << b`."""
shift_right: _Operator
"""`a >> b`."""
logaddexp: _Operator
"""log(exp(a) + exp(b))."""

abs: _Unary
"""The magnitude."""
exp: _Unary
"""e to the power x."""
exp2: _Unary
"""2 to the power x."""
exp10: _Unary
"""10 to the power x."""
log: _Unary
"""The natural logarithm."""
log2: _Unary
"""The logarithm to base 2."""
log10: _Unary
"""The logarithm to base 10."""
log1p: _Unary
"""log(1 + x)."""
sqrt: _Unary
"""The square root."""
rsqrt: _Unary
"""1 / sqrt(x)."""
sin: _Unary
"""The sine."""
cos: _Unary
"""The cosine."""
tan: _Unary
"""The tangent."""
asin: _Unary
"""The inverse sine."""
acos: _Unary
"""The inverse cosine."""
atan: _Unary
"""The inverse tangent."""
sinh: _Unary
"""The hyperbolic sine."""
cosh: _Unary
"""The hyperbolic cosine."""
tanh: _Unary
"""The hyperbolic tangent."""
asinh: _Unary
"""The inverse hyperbolic sine."""
acosh: _Unary
"""The inverse hyperbolic cosine."""
atanh: _Unary
"""The inverse hyperbolic tangent."""
erf: _Unary
"""The error function."""
sigmoid: _Unary
"""1 / (1 + exp(-x))."""
floor: _Unary
"""Rounded down."""
ceil: _Unary
"""Rounded up."""
trunc: _Unary
"""Rounded towards zero."""
round: _Unary
"""Rounded to the nearest, with halves to even."""
isnan: _Unary
"""Whether it is not a number."""
isinf: _Unary
"""Whether it is infinite."""
isfinite: _Unary
"""Whether it is neither infinite nor NaN."""
bitwise_not: _Unary
"""`~x`."""
clz: _Unary
"""The number of leading zero bits."""
popcount: _Unary
"""The number of bits that are set."""
likely: _Unary
"""A condition, with the hint that it mostly holds."""
assume: _Unary
"""Promise that a condition holds."""

pow: _Binary
"""x to the power y."""
atan2: _Binary
"""The angle of the point (y, x)."""
fmod: _Binary
"""The remainder of floats, with the sign of x."""
copysign: _Binary
"""x with the sign of y."""
hypot: _Binary
"""sqrt(x * x + y * y)."""
ldexp: _Binary
"""x times 2 to the power y."""
nextafter: _Binary
"""The next float after x, towards y."""

fabs = abs
indexdiv = floordiv
indexmod = floormod
nearbyint = round
power = pow

Add: _Node
Sub = Mul = Div = Mod = FloorDiv = FloorMod = Min = Max = Add
BitwiseAnd = BitwiseOr = BitwiseXor = LShift = RShift = Add
EQ = NE = LT = LE = GT = GE = And = Or = Add

def Not(a: Operand) -> Value:
    """`not a`."""

def BitwiseNot(x: Operand, /) -> Value:
    """`~x`."""

def fma(x: Operand, y: Operand, z: Operand, /, *, dtype: DType = ...) -> Value:
    """x * y + z."""

def ceildiv(lhs: Operand, rhs: Operand) -> Value:
    """The quotient, rounded up."""

def all(*conditions: Operand) -> Value:
    """Whether every condition holds."""

def any(*conditions: Operand) -> Value:
    """Whether some condition holds."""

def if_then_else(cond: Operand, t: Operand, f: Operand, dtype: DType = ...) -> Value:
    """`t` or `f`. Only the chosen side is evaluated."""

def Select(condition: Operand, true_value: Operand, false_value: Operand) -> Value:
    """One of two values. Both may be evaluated."""

def dp4a(vec1: Operand, vec2: Operand, acc: Operand = ..., dtype: DType = ...) -> Value:
    """The dot product of two vectors of four 8-bit integers, plus `acc`."""

def q_multiply_shift(x: Operand, y: Operand, q: Operand, s: Operand, dtype: DType = ...) -> Value:
    """x * y * 2**s, rounded, where y has q bits of fraction."""

def q_multiply_shift_per_axis(
    x: Operand,
    y: Operand,
    ls: Operand,
    rs: Operand,
    q: Operand,
    is_lshift_required: Operand,
    is_rshift_required: Operand,
    dtype: DType = ...,
) -> Value:
    """`q_multiply_shift` with separate left and right shifts."""

def ignore_loop_partition(predicate: Operand) -> Value:
    """The predicate itself."""
