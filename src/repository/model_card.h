#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace onnxq {

inline constexpr std::string_view kModelCardName = "README.md";

struct CardFacts {
  std::string folder;      // The repository's own name, by which a client finds it.
  std::string base_model;  // Its source's name on the Hub, or empty.
  std::string pipeline;    // Of Transformers.js; empty if none is known to run it.
  bool has_sentence_embedding = false;
  std::map<std::string, std::uint64_t> bytes;  // Of each model with its data files, by its file's name less ".onnx".
};

// The sizes of the variants, and a snippet that loads one.
std::string model_card(const CardFacts& facts);

}  // namespace onnxq
