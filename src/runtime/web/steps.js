// Follows a launch plan, as runtime/executor.cpp does, and lists the launches. So every limit and every assertion of
// the host's is met before a kernel runs.

const INT32_MAX = 2n ** 31n - 1n;

class Rehearsal {
  constructor(plan, variables, limits) {
    Object.assign(this, { plan, variables, limits, launches: [], spares: [] });
    this.take(plan.steps);
  }

  value(formula) {
    return evaluate(this.plan.terms, formula, this.variables);
  }

  /** Gives "break", "continue" or "return" if such a step ended the list. */
  take(steps) {
    const held = [];
    let flow;
    for (const step of steps) if ((flow = this.takeOne(step, held))) break;
    this.spares.push(...held);
    return flow;
  }

  takeOne(step, held) {
    switch (step.kind) {
      case "assign":
        return void (this.variables[step.variable] = this.value(step.a));
      case "assign_element": {
        const index = this.value(step.b);
        if (index < 0n || index >= this.value(step.c)) fail(step.span, `index ${index} is out of bounds for '${step.text}'`);
        return void (this.variables[step.variable + Number(index)] = this.value(step.a));
      }
      case "require":
        return void (this.value(step.a) || fail(step.span, step.text));
      case "allocate":
        return void held.push((this.variables[step.variable] = this.allocate(step)));
      case "branch":
        return this.take(this.value(step.a) ? step.body : step.otherwise);
      case "loop":
      case "while":
        return this.repeat(step);
      case "launch":
        return this.launch(this.plan.launches[step.a]);
      case "return":
        if (step.a >= 0) this.result = this.value(step.a);
    }
    return step.kind;
  }

  repeat(step) {
    const isCounted = step.kind === "loop";
    const [first, extent] = isCounted ? [this.value(step.a), this.value(step.b)] : [];
    for (let i = 0n; isCounted ? i < extent : this.value(step.a); ++i) {
      if (isCounted) this.variables[step.variable] = first + i;
      const flow = this.take(step.body);
      if (flow === "return") return flow;
      if (flow === "break") break;
    }
  }

  allocate(step) {
    const bytes = larger(this.value(step.a), 0n);
    const limit = largestBuffer(this.limits);
    if (bytes > limit) {
      fail(step.span, `with these arguments the temporary '${step.text}' takes ${bytes} bytes, and the limit of one buffer is ${limit}`);
    }
    const temporary = this.spares.pop() ?? { bytes };
    temporary.bytes = larger(temporary.bytes, bytes);
    return temporary;
  }

  launch(launch) {
    const kernel = KERNELS[launch.kernel];
    const values = (formulas) => formulas.map((formula) => this.value(formula));
    const [grid, block] = [values(launch.grid), values(launch.block)];
    if ([...grid, ...block].some((extent) => extent <= 0n)) return;
    const counts = values(launch.shared_counts).map((count) => larger(count, 0n));
    this.checkLimits(kernel, grid, block, counts);
    for (const bound of values(launch.index_bounds)) {
      if (bound <= INT32_MAX) continue;
      fail(kernel.span, `with these arguments kernel '${kernel.name}' counts up to ${bound}, and webgpu has only 32-bit indices`);
    }
    // A shader has overrides only for the sizes that are symbolic.
    const constants = {};
    block.forEach((extent, axis) => kernel.block_is_symbolic[axis] && (constants[axis] = Number(extent)));
    counts.forEach((count, i) => kernel.shared_arrays[i].is_symbolic && (constants[3 + i] = Number(larger(count, 1n))));
    const words = [...grid.map(Number), 0];
    const memories = [];
    values(launch.arguments).forEach((value, i) => {
      const { dtype } = kernel.parameters[i];
      if (dtype === "handle") memories.push(value);
      else words.push(Number(toBits(dtype, value) & 0xffffffffn));
    });
    this.launches.push({ kernel, groups: this.foldGrid(grid.map(Number)), constants, words, memories });
  }

  checkLimits(kernel, grid, block, counts) {
    const { limits } = this;
    const require = (needed, allowed, what) => {
      if (needed <= allowed) return;
      fail(kernel.span, `with these arguments kernel '${kernel.name}' needs ${needed} ${what}, and the device allows ${allowed}`);
    };
    require(product(block), limits.maxComputeInvocationsPerWorkgroup, "threads a block");
    [..."xyz"].forEach((letter, axis) =>
      require(block[axis], limits[`maxComputeWorkgroupSize${letter.toUpperCase()}`], `threads along threadIdx.${letter}`));
    require(product(grid), INT32_MAX, "blocks in its grid");
    const dynamicBytes = counts.reduce((sum, count, i) => sum + count * BigInt(kernel.shared_arrays[i].element_bytes), 0n);
    require(dynamicBytes + BigInt(kernel.static_shared_bytes), limits.maxComputeWorkgroupStorageSize, "bytes of shared memory");
    require(buffersOf(kernel).length, limits.maxStorageBuffersPerShaderStage, "buffers");
  }

  /** A shader numbers its group, so any grid with enough groups serves. */
  foldGrid(grid) {
    const most = this.limits.maxComputeWorkgroupsPerDimension;
    if (grid.every((extent) => extent <= most)) return grid;
    const total = grid[0] * grid[1] * grid[2];
    const rows = Math.ceil(total / most);
    const z = Math.ceil(rows / most);
    const y = Math.ceil(rows / z);
    return [Math.ceil(total / (y * z)), y, z];
  }
}
