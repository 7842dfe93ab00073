#include "models/task.h"

#include <array>
#include <string>
#include <vector>

#include "base/choices.h"
#include "base/text.h"
#include "checkpoint/unsupported.h"

namespace onnxq::models {
namespace {

struct Spelling {
  std::string_view text;
  Task task;
};

// The first of each task is its own name. The others are Optimum's synonyms.
constexpr auto kNames = std::to_array<Spelling>({
    {"feature-extraction", Task::kFeatures},
    {"fill-mask", Task::kMaskedWords},
    {"text-classification", Task::kTextClasses},
    {"token-classification", Task::kTokenClasses},
    {"question-answering", Task::kAnswers},
    {"text-generation", Task::kText},
    {"text2text-generation", Task::kTextToText},
    {"automatic-speech-recognition", Task::kSpeechToText},
    {"image-to-text", Task::kImageToText},
    {"image-classification", Task::kImageClasses},
    {"zero-shot-image-classification", Task::kImagesAndTexts},
    {"text-to-audio", Task::kTextToAudio},
    {"image-feature-extraction", Task::kFeatures},
    {"sentence-similarity", Task::kFeatures},
    {"zero-shot-classification", Task::kTextClasses},
    {"summarization", Task::kTextToText},
    {"translation", Task::kTextToText},
});

// Patterns for the classes of transformers. The first match counts.
constexpr auto kClasses = std::to_array<Spelling>({
    {"*ForMaskedLM", Task::kMaskedWords},
    {"*ForSequenceClassification", Task::kTextClasses},
    {"*ForTokenClassification", Task::kTokenClasses},
    {"*ForQuestionAnswering", Task::kAnswers},
    {"*ForImageClassification", Task::kImageClasses},
    {"*ForCausalLM", Task::kText},
    {"T5WithLMHeadModel", Task::kTextToText},
    {"*LMHeadModel", Task::kText},
    {"WhisperForConditionalGeneration", Task::kSpeechToText},
    {"MusicgenForConditionalGeneration", Task::kTextToAudio},
    {"*ForConditionalGeneration", Task::kTextToText},
    {"VisionEncoderDecoderModel", Task::kImageToText},
    {"CLIPModel", Task::kImagesAndTexts},
    {"SiglipModel", Task::kImagesAndTexts},
    {"*Model", Task::kFeatures},
});

}  // namespace

std::string_view task_name(Task task) { return kNames.at(static_cast<std::size_t>(task)).text; }

Task choose_task(std::string_view requested, const Config& config, bool is_sentence_model) {
  if (!requested.empty()) {
    for (const auto& [name, task] : kNames) {
      if (is_choice(requested, name)) return task;
      // Features with a cache would be another interface.
      if (task != Task::kFeatures && is_choice(requested, formatted("{}-with-past", name))) return task;
    }
    throw Unsupported(formatted("onnxq builds no model for the task {}", quote(requested)));
  }
  if (is_sentence_model) return Task::kFeatures;  // Whatever head the checkpoint had before.
  const auto field = config.find("architectures");
  const std::vector<std::string> classes = field ? field->strings() : std::vector<std::string>();
  for (const auto& [pattern, task] : kClasses) {
    if (!classes.empty() && matches_glob(pattern, classes.front())) return task;
  }
  throw Unsupported(config.field().message(
      formatted("does not tell the task{}; name it with --task",
                classes.empty() ? "" : formatted(", since onnxq does not know {}", quote(classes.front())))));
}

}  // namespace onnxq::models
