#pragma once

#include <cstdint>
#include <string_view>

#include "checkpoint/config.h"

namespace onnxq::models {

// What a model is for, which decides its head and its parts.
enum class Task : std::uint8_t {
  kFeatures,
  kMaskedWords,
  kTextClasses,
  kTokenClasses,
  kAnswers,
  kText,
  kTextToText,
  kSpeechToText,
  kImageToText,
  kImageClasses,
  kImagesAndTexts,
  kTextToAudio,
};

// As --task and Transformers.js' pipelines have it, such as "fill-mask".
std::string_view task_name(Task task);

// The task of that name or, without one, that of the config's class. Throws Unsupported if there is none.
Task choose_task(std::string_view requested, const Config& config, bool is_sentence_model);

}  // namespace onnxq::models
