// The host's scalar arithmetic, as runtime/formula.cpp does it. Integers and bools are BigInts, and floats are numbers.

const isFloat = (dtype) => dtype.includes("float");
const isSigned = (dtype) => dtype.startsWith("int");
const bitsOf = (dtype) => (dtype === "bool" ? 8 : Number(dtype.match(/\d+/)?.[0] ?? 64));
const smaller = (a, b) => (a < b || Number.isNaN(a) ? a : b);
const larger = (a, b) => (a > b || Number.isNaN(a) ? a : b);
const INT64_MAX = 2n ** 63n - 1n;
const scratch = new DataView(new ArrayBuffer(8));

function wrap(dtype, integer) {
  if (dtype === "bool") return BigInt(integer !== 0n);
  return (isSigned(dtype) ? BigInt.asIntN : BigInt.asUintN)(bitsOf(dtype), integer);
}

function roundToEven(x) {
  const rounded = Math.round(x);
  return Math.abs(x % 1) === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

const isNegative = (x) => x < 0 || Object.is(x, -0);

function halfLayout(dtype) {
  const fraction = dtype === "float16" ? 10 : 7;
  const bias = 2 ** (14 - fraction) - 1;
  return { fraction, bias, infinity: (2 * bias + 1) << fraction };
}

function bitsOfHalf(dtype, x) {
  const { fraction, bias, infinity } = halfLayout(dtype);
  const sign = isNegative(x) ? 0x8000 : 0;
  if (Number.isNaN(x)) return infinity | (1 << (fraction - 1));
  scratch.setFloat64(0, Math.abs(x));
  const exponent = Math.max((scratch.getUint16(0) >> 4) - 1023, 1 - bias);
  if (exponent > bias) return sign | infinity;
  return sign | (((exponent + bias - 1) << fraction) + roundToEven(Math.abs(x) * 2 ** (fraction - exponent)));
}

function halfOfBits(dtype, bits) {
  const { fraction, bias, infinity } = halfLayout(dtype);
  const [sign, rest] = [bits & 0x8000 ? -1 : 1, bits & 0x7fff];
  if (rest >= infinity) return rest === infinity ? sign * Infinity : NaN;
  const exponent = Math.max(rest >> fraction, 1);
  return sign * (rest - ((exponent - 1) << fraction)) * 2 ** (exponent - bias - fraction);
}

function toBits(dtype, value) {
  if (!isFloat(dtype)) return BigInt.asUintN(64, value);
  if (bitsOf(dtype) === 16) return BigInt(bitsOfHalf(dtype, value));
  if (dtype === "float32") return scratch.setFloat32(0, value), BigInt(scratch.getUint32(0));
  return scratch.setFloat64(0, value), scratch.getBigUint64(0);
}

function fromBits(dtype, bits) {
  if (!isFloat(dtype)) return wrap(dtype, dtype === "bool" ? bits & 255n : bits);
  if (bitsOf(dtype) === 16) return halfOfBits(dtype, Number(bits & 0xffffn));
  scratch.setBigUint64(0, bits);
  return dtype === "float32" ? scratch.getFloat32(4) : scratch.getFloat64(0);
}

function convert(dtype, value) {
  if (isFloat(dtype)) return fromBits(dtype, toBits(dtype, Number(value)));
  if (typeof value === "bigint") return wrap(dtype, value);
  if (dtype === "bool") return BigInt(value !== 0);
  return value >= -(2 ** 63) && value < 2 ** 64 ? wrap(dtype, BigInt(Math.trunc(value))) : 0n;
}

function erf(x) {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  let sum = 0;
  for (let n = 0, term = x; sum + term !== sum; term *= (2 * x * x) / (2 * ++n + 1)) sum += term;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

// The rest have the same names in Math.
const MATH = {
  erf,
  exp2: (x) => 2 ** x,
  exp10: (x) => 10 ** x,
  rsqrt: (x) => 1 / Math.sqrt(x),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  round: roundToEven,
  nearbyint: roundToEven,
  isnan: (x) => Number(Number.isNaN(x)),
  isinf: (x) => Number(Math.abs(x) === Infinity),
  isfinite: (x) => Number(Number.isFinite(x)),
  pow: (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y),
  hypot: (x, y) => Math.hypot(x, y),
  fmod: (x, y) => x % y,
  copysign: (x, y) => (isNegative(y) ? -Math.abs(x) : Math.abs(x)),
  ldexp: (x, y) => x * 2 ** Math.trunc(y),
  fma: (x, y, z) => x * y + z,
};

function floorDivide(a, b) {
  if (typeof a === "number") return Math.floor(a / b);
  return a / b - BigInt(a % b !== 0n && a < 0n !== b < 0n);
}

const DIVISIONS = {
  div: (a, b) => a / b,
  mod: (a, b) => a % b,
  floor_div: floorDivide,
  floor_mod: (a, b) => a - floorDivide(a, b) * b,
};

const BINARY = {
  ...DIVISIONS,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  min: smaller,
  max: larger,
  bit_and: (a, b) => a & b,
  bit_or: (a, b) => a | b,
  bit_xor: (a, b) => a ^ b,
  shift_left: (a, b) => a << (b & 63n),
  shift_right: (a, b) => a >> (b & 63n),
  eq: (a, b) => BigInt(a === b),
  ne: (a, b) => BigInt(a !== b),
  lt: (a, b) => BigInt(a < b),
  le: (a, b) => BigInt(a <= b),
  gt: (a, b) => BigInt(a > b),
  ge: (a, b) => BigInt(a >= b),
};

function evaluate(terms, formula, variables) {
  const term = terms[formula];
  const { op, dtype } = term;
  const value = (operand) => (operand < 0 ? 0 : evaluate(terms, operand, variables));
  if (op === "variable") return variables[term.value];
  if (op === "constant") return isFloat(dtype) ? Number(term.value) : wrap(dtype, BigInt(term.value));
  const a = value(term.a);
  const from = terms[term.a].dtype;
  const digits = () => BigInt.asUintN(bitsOf(from), a).toString(2);
  switch (op) {
    case "element":
      return a >= 0n && a < value(term.b) ? variables[term.value + Number(a)] : convert(dtype, 0n);
    case "cast":
      return convert(dtype, a);
    case "reinterpret":
      return fromBits(dtype, toBits(from, a));
    case "select":
      return value(a ? term.b : term.c);
    case "and":
      return a ? value(term.b) : a;
    case "or":
      return a ? a : value(term.b);
    case "leading_zeros":
      return BigInt(bitsOf(from) - (a ? digits().length : 0));
    case "count_ones":
      return BigInt(digits().replaceAll("0", "").length);
    case "math":
      return convert(dtype, (MATH[term.function] ?? Math[term.function])(...[a, value(term.b), value(term.c)].map(Number)));
  }
  const b = value(term.b);
  const result = b === 0n && op in DIVISIONS ? 0n : BINARY[op](a, b);
  return convert(dtype, term.saturates ? larger(smaller(result, INT64_MAX), -INT64_MAX - 1n) : result);
}
