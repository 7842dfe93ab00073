// Counts the work that is issued to the GPU. On a software adapter that says more than time does.

/**
 * Wraps the WebGPU classes, and returns a function that hands out the counts since its last call.
 * With `skipsWork`, dispatches are counted and not run.
 */
export function meter({ GPUBuffer, GPUComputePassEncoder, GPUDevice, GPUMapMode }, skipsWork) {
  const labels = new WeakMap();
  const sizes = new WeakMap();
  let counts = { shaders: [], readbacks: 0 };
  let label = "";
  let bytes = 0;

  function after(type, name, hook) {
    const original = type.prototype[name];
    type.prototype[name] = function (...args) {
      const result = original.apply(this, args);
      hook.call(this, result, ...args);
      return result;
    };
  }
  after(GPUDevice, "createComputePipeline", (pipeline, descriptor) => labels.set(pipeline, descriptor.label));
  after(GPUDevice, "createBuffer", (buffer, { size }) => {
    sizes.set(buffer, size);
    bytes += size;
  });
  after(GPUBuffer, "destroy", function () {
    bytes -= sizes.get(this) ?? 0;
    sizes.delete(this);
  });
  after(GPUBuffer, "mapAsync", (_, mode) => (counts.readbacks += mode & GPUMapMode.READ ? 1 : 0));
  after(GPUComputePassEncoder, "setPipeline", (_, pipeline) => (label = labels.get(pipeline) ?? ""));
  for (const name of ["dispatchWorkgroups", "dispatchWorkgroupsIndirect"]) {
    if (skipsWork) GPUComputePassEncoder.prototype[name] = () => {};
    after(GPUComputePassEncoder, name, () => counts.shaders.push(label));
  }

  return () => {
    const taken = { ...counts, bytes };
    counts = { shaders: [], readbacks: 0 };
    return taken;
  };
}
