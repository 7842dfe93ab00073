// What each family does in Transformers.js, through its public classes. Runs in Node and in the browser.
//
// A task returns `arrays` for comparison. Generation follows `job.tokens`, the float model's own choices, so that
// every variant scores the same positions; without them it is greedy.

function encode(data, dims) {
  const bytes = new Uint8Array(Float32Array.from(data).buffer);
  let text = "";
  for (let i = 0; i < bytes.length; i += 8192) text += String.fromCharCode(...bytes.subarray(i, i + 8192));
  return { base64: btoa(text), dims };
}

const encodeTensor = (tensor) => encode(tensor.data, tensor.dims);

// Records the scores of each step, and the encoder's output if there is an encoder.
function watch(model, job) {
  const steps = [];
  let width, encoded;
  let cachedCalls = 0;
  const forward = model.forward.bind(model);
  model.forward = (inputs) => {
    encoded ??= inputs.encoder_outputs;
    const ids = inputs.decoder_input_ids ?? inputs.input_ids;
    if (steps.length > 0 && inputs.past_key_values && ids.dims.at(-1) === 1) cachedCalls++;
    return forward(inputs);
  };

  function processor(_, logits) {
    width = logits.dims.at(-1);
    const forced = job.tokens?.[steps.length];
    steps.push(Float32Array.from(logits.data));
    if (forced) {
      logits.data.fill(-1e4);
      forced.forEach((token, row) => (logits.data[row * width + token] = 0));
    }
    return logits;
  }

  function arrays() {
    if (cachedCalls !== steps.length - 1) throw new Error(`${cachedCalls} of ${steps.length} steps used the cache`);
    const all = new Float32Array(steps.length * steps[0].length);
    steps.forEach((step, i) => all.set(step, i * step.length));
    const logits = encode(all, [steps.length, steps[0].length / width, width]);
    return encoded ? { logits, encoder: encodeTensor(encoded) } : { logits };
  }

  return { options: { max_new_tokens: job.steps, do_sample: false, logits_processor: [processor] }, arrays };
}

async function textGeneration(tjs, job, options) {
  const generator = await tjs.pipeline("text-generation", job.model, options);
  const seen = watch(generator.model, job);
  if (job.client === "tjs2") {
    // Its pipeline has no way to pass a logits processor.
    const { logits_processor, ...settings } = seen.options;
    await generator.model.generate(generator.tokenizer(job.prompt).input_ids, settings, logits_processor);
    return { arrays: seen.arrays() };
  }
  const [result] = await generator(job.prompt, seen.options);
  return { text: result.generated_text, arrays: seen.arrays() };
}

async function imageToText(tjs, job, options) {
  const captioner = await tjs.pipeline("image-to-text", job.model, options);
  const seen = watch(captioner.model, job);
  const [result] = await captioner(job.image, seen.options);
  return { text: result.generated_text, arrays: seen.arrays() };
}

async function textToAudio(tjs, job, options) {
  const tokenizer = await tjs.AutoTokenizer.from_pretrained(job.model);
  const model = await tjs.MusicgenForConditionalGeneration.from_pretrained(job.model, options);
  const seen = watch(model, job);
  const audio = await model.generate({ ...tokenizer(job.prompt), ...seen.options, guidance_scale: job.guidance });
  return { arrays: { ...seen.arrays(), audio: encodeTensor(audio) } };
}

async function zeroShot(tjs, job, options) {
  const classifier = await tjs.pipeline("zero-shot-image-classification", job.model, options);
  const ranking = await classifier(job.image, job.labels, { hypothesis_template: "{}" });
  const scores = job.labels.map((label) => ranking.find((entry) => entry.label === label).score);
  const { tokenizer, processor } = classifier;
  await classifier.dispose();

  const textModel = await tjs.SiglipTextModel.from_pretrained(job.model, options);
  const text = await textModel(tokenizer(job.labels, { padding: "max_length", truncation: true }));
  const visionModel = await tjs.SiglipVisionModel.from_pretrained(job.model, options);
  const vision = await visionModel(await processor(await tjs.RawImage.read(job.image)));
  return {
    text: ranking[0].label,
    arrays: {
      scores: encode(scores, [scores.length]),
      "text tower": encodeTensor(text.pooler_output),
      "vision tower": encodeTensor(vision.pooler_output),
    },
  };
}

const TASKS = {
  "text-generation": textGeneration,
  "image-to-text": imageToText,
  "text-to-audio": textToAudio,
  "zero-shot-image-classification": zeroShot,
};

// `job.models` is the folder, or the address, that holds the repository `job.model`.
export function run(tjs, job, device) {
  Object.assign(tjs.env, {
    localModelPath: job.models,
    allowLocalModels: true,
    allowRemoteModels: false,
    useBrowserCache: false,
    useWasmCache: false,
  });
  const options =
    job.client === "tjs2"
      ? { quantized: job.dtype === "q8" }
      : { dtype: job.dtype, device, session_options: { intraOpNumThreads: 1 } };
  return TASKS[job.task](tjs, job, options);
}
