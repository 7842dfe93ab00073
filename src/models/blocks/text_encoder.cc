#include "models/blocks/text_encoder.h"

#include <algorithm>
#include <map>

#include "models/blocks/sentence_embedding.h"

namespace onnxq::models {
namespace {

// A pattern that the task's own head has too is left, so that a stray tensor there is still noticed.
void ignore_other_heads(const Request& request, const TextEncoder& encoder) {
  std::map<Task, std::vector<std::string_view>> tensors = {{Task::kMaskedWords, encoder.masked_words.tensors},
                                                           {Task::kTextClasses, encoder.text_classes.tensors},
                                                           {Task::kTokenClasses, encoder.before_token_scores.tensors},
                                                           {Task::kAnswers, encoder.before_token_scores.tensors}};
  tensors[Task::kTextClasses].emplace_back("classifier.*");
  tensors[Task::kTokenClasses].emplace_back("classifier.*");
  tensors[Task::kAnswers].emplace_back("qa_outputs.*");
  const std::vector<std::string_view> own = tensors[request.task];
  for (const auto& [task, patterns] : tensors) {
    for (const std::string_view pattern : patterns) {
      if (std::ranges::count(own, pattern) == 0) request.root.ignore({pattern});
    }
  }
}

}  // namespace

Parts TextEncoder::build(const Request& request, const Value& hidden) {
  request.require({Task::kFeatures, Task::kMaskedWords, Task::kTextClasses, Task::kTokenClasses, Task::kAnswers});
  ignore_other_heads(request, *this);
  const auto token_scores = [&](std::string_view module, std::int64_t count) {
    return linear(before_token_scores.apply ? before_token_scores.apply(hidden) : hidden, request.root[module], width,
                  count);
  };
  const std::int64_t labels = request.config.labels();
  if (request.task == Task::kFeatures) {
    add_features(part, request, hidden, mask, width);
  } else if (request.task == Task::kMaskedWords) {
    part.output("logits", masked_words.apply(hidden), {kBatch, kSteps, vocabulary_size});
  } else if (request.task == Task::kTextClasses) {
    part.output("logits", text_classes.apply(hidden), {kBatch, labels});
  } else if (request.task == Task::kTokenClasses) {
    part.output("logits", token_scores("classifier", labels), {kBatch, kSteps, labels});
  } else {
    const Value scores = token_scores(answers_module, 2);
    part.output("start_logits", pick(scores, 2, 0), {kBatch, kSteps});
    part.output("end_logits", pick(scores, 2, 1), {kBatch, kSteps});
  }
  return {{"model", part.model()}};
}

Value positions_after_padding(const Value& ids, std::int64_t padding_id) {
  const Value is_token = op("Min", {op("Abs", {ids - integer(padding_id)}), integer(1)});
  return op("CumSum", {is_token, integer(1)}) * is_token + integer(padding_id);
}

}  // namespace onnxq::models
