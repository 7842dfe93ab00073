#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/value.h"

namespace onnxq::models {

// Of an input or an output: a fixed size, or the name of an open one.
struct Extent : Dimension {
  // NOLINTBEGIN(google-explicit-constructor): so that a shape reads {kBatch, 3}.
  Extent(std::int64_t fixed) : Dimension{fixed, {}} {}
  Extent(const char* open) : Dimension{-1, open} {}
  // NOLINTEND(google-explicit-constructor)
};
using Extents = std::vector<Extent>;

inline constexpr const char* kBatch = "batch_size";
inline constexpr const char* kSteps = "sequence_length";

// One ONNX file of a repository: its inputs, and the formulas of its outputs.
class Part {
 public:
  Value input(std::string name, const Extents& shape, ElementType type = ElementType::kFloat);
  // For ids and masks.
  Value integers(std::string name, const Extents& shape = {kBatch, kSteps});
  void output(std::string name, Value value, const Extents& shape, ElementType type = ElementType::kFloat);

  // With the operators of graph/raised.h spelled out.
  ModelGraph model() const;

 private:
  struct Port {
    std::string name;
    Value value;
    ValueType type;
  };

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace onnxq::models
