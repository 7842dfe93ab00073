// Usage: pipelines.js FOLDER. Runs the repositories smol and minilm of that folder in Transformers.js, and prints JSON.
import { env, pipeline } from "@huggingface/transformers";

env.allowRemoteModels = false;
env.localModelPath = process.argv[2];

const answers = {};
for (const dtype of ["q4f16", "q4"]) {
  const generate = await pipeline("text-generation", "smol", { dtype });
  const question = [{ role: "user", content: "What is the capital of France?" }];
  const [{ generated_text: chat }] = await generate(question, { max_new_tokens: 12, do_sample: false });
  answers[dtype] = chat.at(-1).content;
}

const embeddings = {};
for (const dtype of ["fp32", "q8", "q4"]) {
  const embed = await pipeline("feature-extraction", "minilm", { dtype });
  embeddings[dtype] = [...(await embed("The cat sleeps on the sofa.", { pooling: "mean", normalize: true })).data];
}
console.log(JSON.stringify({ answers, embeddings }));
