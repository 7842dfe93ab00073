#include "repository/model_card.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/json/json.h"
#include "repository/file_kinds.h"

namespace onnxq {
namespace {

// A string for JavaScript and for YAML, on one line.
std::string literal(const std::string& text) { return json_text(text, 0); }

std::string snippet(const CardFacts& facts, std::string_view dtype) {
  const std::string arguments = formatted("{}, {{ dtype: \"{}\" }}", literal(facts.folder), dtype);
  std::string imports = "AutoModel";
  std::string use = formatted("const model = await AutoModel.from_pretrained({});\n", arguments);
  if (facts.has_sentence_embedding) {
    imports += ", AutoTokenizer";
    use += formatted(
        "const tokenizer = await AutoTokenizer.from_pretrained({});\n"
        "const {{ sentence_embedding }} = await model(tokenizer([\"A sentence.\"], {{ padding: true, truncation: true "
        "}}));\n",
        literal(facts.folder));
  } else if (!facts.pipeline.empty()) {
    imports = "pipeline";
    use = formatted("const run = await pipeline(\"{}\", {});\n", facts.pipeline, arguments);
  }
  return formatted(
      "```js\nimport {{ env, {} }} from \"@huggingface/transformers\";\n\n"
      "env.allowLocalModels = true;\nenv.localModelPath = \"./\"; // The folder that holds this one.\n{}```\n",
      imports, use);
}

}  // namespace

std::string model_card(const CardFacts& facts) {
  std::map<std::string_view, std::uint64_t> totals;
  for (const auto& [stem, bytes] : facts.bytes) totals[dtype_of(stem).value_or(Dtype{"fp32", ""}).name] += bytes;
  std::string text = "---\nlibrary_name: transformers.js\n";
  if (!facts.pipeline.empty()) text += formatted("pipeline_tag: {}\n", facts.pipeline);
  if (!facts.base_model.empty()) text += formatted("base_model: {}\n", literal(facts.base_model));
  text +=
      "---\n\n# An ONNX model for Transformers.js\n\nConverted by onnxq. The licence of the original model applies.\n\n"
      "| `dtype` | All of its files |\n| --- | ---: |\n";
  for (const auto& [dtype, bytes] : totals) text += formatted("| `{}` | {} |\n", dtype, human_bytes(bytes));
  // The client's default without a GPU, if it is there.
  return text + '\n' + snippet(facts, totals.empty() || totals.contains("q8") ? "q8" : totals.rbegin()->first);
}

}  // namespace onnxq
