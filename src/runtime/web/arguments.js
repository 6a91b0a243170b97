// Checks a call's arguments against the function's parameters, and finds the symbolic sizes.

function fail(span, cause, help) {
  let message = cause;
  if (span) {
    const [[file, line, text], begin, end] = [MODULE.lines[span[0]], span[1], span[2]];
    const bytes = new TextEncoder().encode(text);
    const width = (from, to) => [...new TextDecoder().decode(bytes.subarray(from, to))].length;
    const marks = " ".repeat(width(0, begin)) + "^".repeat(Math.max(width(begin, end), 1));
    message += `\n  ${file}:${line}:${begin + 1}\n    ${line} | ${text}\n    ${" ".repeat(`${line}`.length)} | ${marks}`;
  }
  throw Object.assign(new Error(help ? `${message}\n  help: ${help}` : message), { name: "StratirError" });
}

const ARRAY_TYPES = {
  bool: ["Uint8Array"],
  int8: ["Int8Array"],
  int16: ["Int16Array"],
  int32: ["Int32Array"],
  int64: ["BigInt64Array"],
  uint8: ["Uint8Array", "Uint8ClampedArray"],
  uint16: ["Uint16Array"],
  uint32: ["Uint32Array"],
  uint64: ["BigUint64Array"],
  float16: ["Float16Array", "Uint16Array"],
  bfloat16: ["Uint16Array"],
  float32: ["Float32Array"],
  float64: ["Float64Array"],
};

// Unlike instanceof, this also knows the objects of other frames.
const typeOf = (value) => Object.prototype.toString.call(value).slice(8, -1);
const describe = (value) => (typeof value === "object" && value ? `a value of type ${typeOf(value)}` : String(value));
const tupleText = (items) => `(${items.join(", ")}${items.length === 1 ? "," : ""})`;
const product = (items) => items.reduce((total, item) => total * item, 1n);
const isCounts = (list) =>
  Array.isArray(list) && list.every((item) => (typeof item === "bigint" || Number.isSafeInteger(item)) && item >= 0);

/** One array argument: its memory, and once it is bound its shape and the bytes that it spans. */
class ArrayArgument {
  constructor(plan, index, given) {
    this.plan = plan;
    this.index = index;
    this.parameter = plan.parameters[index];
    const { dtype, shape } = this.parameter;
    const described = typeOf(given) === "Object" ? given : { data: given };
    this.data = described.data;
    this.isOnDevice = typeOf(this.data) === "GPUBuffer";
    if (!this.isOnDevice && !(ArrayBuffer.isView(this.data) && this.data.BYTES_PER_ELEMENT)) {
      this.refuse(`needs an array, and was given ${describe(given)}`, "pass a typed array, a GPUBuffer, or { data, shape }");
    }
    if (!this.isOnDevice && dtype !== "void" && !ARRAY_TYPES[dtype].includes(typeOf(this.data))) {
      this.refuse(`has dtype ${dtype}, and was given a ${typeOf(this.data)}`, `pass a ${ARRAY_TYPES[dtype].join(" or a ")}`);
    }
    if (this.isOnDevice && !(this.data.usage & GPUBufferUsage.STORAGE)) {
      this.refuse("was given a GPUBuffer without the usage STORAGE");
    }
    for (const key of ["shape", "strides"]) {
      if (described[key] === undefined) continue;
      if (!isCounts(described[key])) this.refuse(`was given ${key} that is no array of whole numbers from 0 up`);
      this[key] = described[key].map(BigInt);
    }
    if (this.shape && this.parameter.kind === "tensor" && this.shape.length !== shape.length) {
      this.refuseShape(", with another number of dimensions");
    }
    this.item = BigInt(dtype === "void" ? 1 : bitsOf(dtype) / 8);
    this.length = BigInt(this.isOnDevice ? this.data.size : this.data.byteLength) / this.item;
  }

  refuse(problem, help) {
    fail(this.parameter.span, `parameter '${this.parameter.name}' of '${this.plan.name}' ${problem}`, help);
  }

  refuseShape(detail) {
    const given = this.shape ? `shape ${tupleText(this.shape)}` : `${this.length} elements`;
    this.refuse(`has shape ${tupleText(this.parameter.shape.map((size) => size.text))}, and was given ${given}${detail}`);
  }

  overlaps(other) {
    if (this.isOnDevice || other.isOnDevice) return this.data === other.data && this.bytes > 0n;
    const [a, b] = [this.data, other.data];
    const end = Math.min(a.byteOffset + a.byteLength, b.byteOffset + b.byteLength);
    return a.buffer === b.buffer && Math.max(a.byteOffset, b.byteOffset) < end;
  }
}

class Binder {
  constructor(plan, given) {
    const names = plan.parameters.map((parameter) => parameter.name);
    if (given.length !== names.length) {
      const wanted = `${names.length} argument${names.length === 1 ? "" : "s"} (${names.join(", ")})`;
      fail(plan.span, `'${plan.name}' takes ${wanted}, and was given ${given.length}`);
    }
    this.plan = plan;
    this.variables = plan.variables.map((dtype) => convert(dtype, 0n));
    this.givers = new Map();
    this.arrays = [];
    plan.parameters.forEach(({ kind, is_used }, index) => {
      if (kind === "scalar") this.variables[index] = this.scalar(index, given[index]);
      else if (kind === "tensor" || is_used || given[index] !== null) {
        this.arrays.push((this.variables[index] = new ArrayArgument(plan, index, given[index])));
      }
    });
    const tensors = this.arrays.filter((array) => array.parameter.kind === "tensor");
    for (const array of tensors) array.shape?.forEach((extent, axis) => this.bind(array.parameter.shape[axis], extent, array));
    this.inferShapes(tensors.filter((array) => !array.shape));
    for (const array of tensors) this.bindLayout(array);
    for (const array of this.arrays) this.measure(array);
    for (const array of this.arrays.filter((each) => each.parameter.is_written)) {
      const other = this.arrays.find((each) => each !== array && array.overlaps(each));
      if (!other) continue;
      array.refuse(`is written and overlaps '${other.parameter.name}' in memory, but webgpu does not allow that`,
                   "pass a copy for one of them, so that they do not alias");
    }
  }

  scalar(index, given) {
    const { name, dtype, span } = this.plan.parameters[index];
    const refuse = (problem) => fail(span, `parameter '${name}' of '${this.plan.name}' ${problem} ${describe(given)}`);
    const isWhole = ["bigint", "boolean"].includes(typeof given) || Number.isSafeInteger(given);
    if (isFloat(dtype) && (isWhole || typeof given === "number")) return convert(dtype, given);
    if (!isWhole) refuse(`is a scalar of dtype ${dtype}, and was given`);
    if (wrap(dtype, BigInt(given)) !== BigInt(given)) refuse(`has dtype ${dtype}, which cannot hold`);
    return BigInt(given);
  }

  value(size) {
    return evaluate(this.plan.terms, size.formula, this.variables);
  }

  /** The symbolic sizes in a formula that have no value yet. */
  unknowns(formula) {
    if (formula < 0) return [];
    const term = this.plan.terms[formula];
    if (term.op !== "variable") return [term.a, term.b, term.c].flatMap((operand) => this.unknowns(operand));
    return term.value < this.plan.parameters.length || this.givers.has(term.value) ? [] : [term.value];
  }

  isFree(size) {
    return this.plan.terms[size.formula].op === "variable" && this.unknowns(size.formula).length > 0;
  }

  bind(size, value, array) {
    if (!this.isFree(size)) return;
    const term = this.plan.terms[size.formula];
    if (wrap(term.dtype, value) !== value) array.refuse(`gives ${size.text} the value ${value}, which its dtype ${term.dtype} cannot hold`);
    this.variables[term.value] = value;
    this.givers.set(term.value, array.parameter.name);
  }

  /** Where the sizes that are no constants have their values from. */
  known(sizes) {
    const facts = sizes.filter((size) => this.plan.terms[size.formula].op !== "constant" && !this.isFree(size));
    const giver = ({ op, value }) => (op === "variable" && this.givers.has(value) ? `, as '${this.givers.get(value)}' has it` : "");
    const texts = new Set(facts.map((size) => `${size.text} is ${this.value(size)}${giver(this.plan.terms[size.formula])}`));
    return texts.size > 0 ? `, but ${[...texts].join(" and ")}` : "";
  }

  /** An array without a shape tells one symbolic size by its length. A GPUBuffer may be padded, so those come last. */
  inferShapes(waiting) {
    waiting.sort((a, b) => a.isOnDevice - b.isOnDevice);
    while (waiting.length > 0) {
      const next = waiting.findIndex((array) => this.inferShape(array));
      if (next < 0) waiting[0].refuse("has a shape that its length does not tell", "pass it as { data, shape: [...] }");
      waiting.splice(next, 1);
    }
  }

  inferShape(array) {
    const { shape } = array.parameter;
    const open = shape.filter((size) => this.unknowns(size.formula).length > 0);
    if (open.length > 0) {
      const rest = product(shape.filter((size) => !open.includes(size)).map((size) => this.value(size)));
      const symbols = new Set(open.flatMap((size) => this.unknowns(size.formula)));
      const hasLength = !array.strides && !(array.isOnDevice && array.item < 4n);
      if (!hasLength || rest <= 0n || symbols.size > 1 || !open.every((size) => this.isFree(size))) return false;
      const extent = BigInt(Math.round(Number(array.length / rest) ** (1 / open.length)));
      if (extent ** BigInt(open.length) * rest !== array.length) array.refuseShape("");
      this.bind(open[0], extent, array);
    }
    const extents = shape.map((size) => this.value(size));
    const fits = array.strides || (array.isOnDevice ? product(extents) <= array.length : product(extents) === array.length);
    if (!fits || extents.some((extent) => extent < 0n)) array.refuseShape(this.known(shape));
    array.shape = extents;
    return true;
  }

  bindLayout(array) {
    const { strides, offset } = array.parameter;
    array.dense = array.shape.map((_, axis) => product(array.shape.slice(axis + 1)));
    array.isStrided = Boolean(array.strides);
    array.strides ??= array.dense;
    if (array.strides.length !== array.shape.length) array.refuse("was given strides for another number of dimensions");
    strides.forEach((size, axis) => this.bind(size, array.strides[axis], array));
    if (offset.formula >= 0) this.bind(offset, 0n, array);
  }

  measure(array) {
    const { kind, shape, strides, offset, is_written } = array.parameter;
    array.bytes = array.length * array.item;
    if (kind !== "tensor") return;
    const misfits = shape.filter((size, axis) => this.value(size) !== array.shape[axis]);
    if (misfits.length > 0) array.refuseShape(this.known(misfits));
    if (offset.formula >= 0 && this.value(offset) !== 0n) array.refuse("has an elem_offset, which a buffer on webgpu cannot have");
    const wanted = strides.length > 0 ? strides.map((size) => this.value(size)) : array.dense;
    let count = product(array.shape) === 0n ? 0n : 1n;
    array.strides.forEach((stride, axis) => {
      if (count === 0n || array.shape[axis] === 1n) return;
      if (stride !== wanted[axis] || (stride === 0n && is_written)) {
        array.refuse(`has strides ${tupleText(wanted)} in elements, and cannot take strides ${tupleText(array.strides)}`);
      }
      count += stride * (array.shape[axis] - 1n);
    });
    if (array.isOnDevice || array.isStrided ? count > array.length : count !== array.length) {
      array.refuse(`was given shape ${tupleText(array.shape)} for data of ${array.length} elements`);
    }
    array.bytes = count * array.item;
    if (array.isOnDevice && array.bytes > array.data.size - (array.data.size % 4)) {
      array.refuse(`takes ${array.bytes} bytes, so its GPUBuffer must be padded to a multiple of 4`);
    }
  }
}
