// Runs launches on a GPUDevice.

const KERNELS = MODULE.programs[0].kernels;
const MOST_PIPELINES = 64;
const buffersOf = (kernel) => kernel.parameters.filter((parameter) => parameter.dtype === "handle");
const roundUp = (number, step) => Math.ceil(Number(number) / step) * step;
const largestBuffer = (limits) => Math.floor(Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize) / 16) * 16;
const shuffles = (kernel) => kernel.source.includes("subgroupShuffle");

// Browsers want subgroups to be turned on, and wgpu refuses that.
const codeOf = (kernel) => (shuffles(kernel) ? "enable subgroups;\n" : "") + kernel.source;

/** The WGSL of each kernel, by its name. */
export const shaders = Object.freeze(Object.fromEntries(KERNELS.map((kernel) => [kernel.name, codeOf(kernel)])));

const FEATURES = [
  ["shader-f16", (kernel) => /^enable f16;/m.test(kernel.source), '"supports_float16": False'],
  ["subgroups", shuffles, '"thread_warp_size": 1'],
].filter(([, isUsed]) => KERNELS.some(isUsed));

/** Buffers are storage bindings in parameter order, and then comes a uniform buffer with a word for each scalar. */
class Shader {
  constructor(device, kernel) {
    const types = [...buffersOf(kernel).map(({ is_written }) => (is_written ? "storage" : "read-only-storage")), "uniform"];
    const entries = types.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } }));
    Object.assign(this, { device, kernel, pipelines: new Map() });
    this.module = device.createShaderModule({ label: kernel.name, code: codeOf(kernel) });
    this.groupLayout = device.createBindGroupLayout({ entries });
    this.layout = device.createPipelineLayout({ bindGroupLayouts: [this.groupLayout] });
  }

  pipeline(constants) {
    const key = JSON.stringify(constants);
    if (!this.pipelines.has(key)) {
      if (this.pipelines.size === MOST_PIPELINES) this.pipelines.delete(this.pipelines.keys().next().value);
      const compute = { module: this.module, entryPoint: this.kernel.entry, constants };
      this.pipelines.set(key, this.device.createComputePipeline({ layout: this.layout, compute }));
    }
    return this.pipelines.get(key);
  }
}

/** The buffers and commands of one call. */
class Run {
  constructor(device, shaderOf) {
    Object.assign(this, { device, shaderOf, owned: [], buffers: new Map() });
  }

  create(bytes, usage, contents) {
    const size = roundUp(Math.max(Number(bytes), 1), 16);
    const buffer = this.device.createBuffer({ size, usage, mappedAtCreation: Boolean(contents) });
    this.owned.push(buffer);
    if (contents) {
      new Uint8Array(buffer.getMappedRange()).set(new Uint8Array(contents.buffer, contents.byteOffset, Number(bytes)));
      buffer.unmap();
    }
    return buffer;
  }

  /** An output is copied in as well, because kernels may leave a part of it as it is. */
  bufferOf(memory) {
    if (!this.buffers.has(memory)) {
      const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
      const isGiven = memory.isOnDevice && memory.bytes > 0n;
      this.buffers.set(memory, isGiven ? memory.data : this.create(memory.bytes, usage, memory.bytes > 0n && memory.data));
    }
    return this.buffers.get(memory);
  }

  encode(encoder, launches) {
    const { device } = this;
    const longest = launches.reduce((most, { words }) => Math.max(most, words.length), 4);
    const room = roundUp(4 * longest, device.limits.minUniformBufferOffsetAlignment);
    const scalars = new Uint32Array((launches.length * room) / 4);
    launches.forEach(({ words }, i) => scalars.set(words, (i * room) / 4));
    const uniforms = this.create(scalars.byteLength, GPUBufferUsage.UNIFORM, scalars);
    const pass = encoder.beginComputePass();
    launches.forEach(({ kernel, groups, constants, memories }, i) => {
      const shader = this.shaderOf(kernel);
      const resources = memories
        .map((memory) => this.bufferOf(memory))
        .map((buffer) => ({ buffer, size: Math.min(buffer.size - (buffer.size % 4), largestBuffer(device.limits)) }));
      resources.push({ buffer: uniforms, offset: i * room, size: room });
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      pass.setPipeline(shader.pipeline(constants));
      pass.setBindGroup(0, device.createBindGroup({ layout: shader.groupLayout, entries }));
      pass.dispatchWorkgroups(...groups);
    });
    pass.end();
  }

  /** Queues the launches before it first waits, so that calls run in their order. Then it copies `wanted` back. */
  async submit(launches, wanted) {
    const { device } = this;
    const filters = ["validation", "internal", "out-of-memory"];
    let stages, errors;
    filters.forEach((filter) => device.pushErrorScope(filter));
    try {
      const encoder = device.createCommandEncoder();
      this.encode(encoder, launches);
      stages = wanted.map((memory) => {
        const stage = this.create(memory.bytes, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
        encoder.copyBufferToBuffer(this.bufferOf(memory), 0, stage, 0, stage.size);
        return stage;
      });
      device.queue.submit([encoder.finish()]);
    } finally {
      errors = Promise.all(filters.map(() => device.popErrorScope()));
    }
    const error = (await errors).find(Boolean);
    if (error) fail(null, `the WebGPU device failed: ${error.message}`);
    await Promise.all(stages.map((stage) => stage.mapAsync(GPUMapMode.READ)));
    wanted.forEach(({ data, bytes }, i) => {
      new Uint8Array(data.buffer, data.byteOffset).set(new Uint8Array(stages[i].getMappedRange(), 0, Number(bytes)));
    });
  }

  /** A kernel with assertions has one more buffer for its status, and nothing may run after one that failed. */
  async finish(launches, arrays) {
    for (const array of arrays) if (array.parameter.is_used) this.bufferOf(array);
    let first = 0;
    for (const [index, { kernel, memories }] of launches.entries()) {
      if (kernel.failures.length === 0) continue;
      const status = { data: new Int32Array(1), bytes: 4n };
      memories.push(status);
      await this.submit(launches.slice(first, (first = index + 1)), [status]);
      if (status.data[0] === 0) continue;
      const failure = kernel.failures[status.data[0] - 1];
      fail(failure?.span ?? kernel.span, failure?.message ?? `kernel '${kernel.name}' wrote outside its buffers`);
    }
    const outputs = arrays.filter((array) => array.parameter.is_written && !array.isOnDevice && array.bytes > 0n);
    await this.submit(launches.slice(first), outputs);
  }
}

async function openDevice() {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) fail(null, "there is no WebGPU device here", "use a browser with WebGPU, on a page from https or localhost");
  const requiredLimits = {};
  for (const name in adapter.limits) if (/^max(Compute|StorageBuffer|BufferSize)/.test(name)) requiredLimits[name] = adapter.limits[name];
  const requiredFeatures = FEATURES.map(([name]) => name).filter((name) => adapter.features.has(name));
  return adapter.requestDevice({ requiredFeatures, requiredLimits });
}

/**
 * Readies the module on a GPUDevice, or on a new one with the adapter's highest limits. It gives
 * `{ device, names, call }`, and `await call(name, ...arguments)` runs a function. An array is a typed array or a
 * GPUBuffer, or `{ data, shape }` with one of those where its length does not tell its shape.
 */
export async function load(device) {
  device ??= await openDevice();
  if (typeOf(device) !== "GPUDevice") fail(null, `load takes a GPUDevice or nothing, and was given ${describe(device)}`);
  for (const [name, , option] of FEATURES) {
    if (device.features.has(name)) continue;
    fail(null, `the module needs the feature ${name}, which the device lacks`, `build it for {"kind": "webgpu", ${option}}`);
  }
  const { warp_size } = MODULE.programs[0];
  if (KERNELS.some(shuffles) && !(device.adapterInfo?.subgroupMinSize >= warp_size)) {
    fail(null, `the module shuffles within warps of ${warp_size} threads, and the device's subgroups may be smaller`);
  }
  let loss;
  device.lost.then((info) => (loss = info.message || info.reason));
  const made = new Map();
  const shaderOf = (kernel) => made.get(kernel) ?? made.set(kernel, new Shader(device, kernel)).get(kernel);
  const names = MODULE.plans.map((plan) => plan.name);

  async function call(name, ...given) {
    const plan = MODULE.plans[names.indexOf(name)] ?? MODULE.plans.find(({ key }) => key === name);
    if (!plan) fail(null, `the module has no function '${describe(name)}'`, `it has ${names.join(", ")}`);
    if (loss) fail(null, `the WebGPU device is lost: ${loss}`);
    const { variables, arrays } = new Binder(plan, given);
    const limit = largestBuffer(device.limits);
    for (const array of arrays) {
      if (array.bytes > limit) array.refuse(`takes ${array.bytes} bytes, and the limit of one buffer is ${limit}`);
    }
    const { launches, result } = new Rehearsal(plan, variables, device.limits);
    const run = new Run(device, shaderOf);
    try {
      await run.finish(launches, arrays);
    } finally {
      for (const buffer of run.owned) buffer.destroy();
    }
    if (result === undefined) return result;
    return plan.return_type === "bool" ? Boolean(result) : bitsOf(plan.return_type) < 64 ? Number(result) : result;
  }

  return Object.freeze({ device, names: [...names], call });
}
