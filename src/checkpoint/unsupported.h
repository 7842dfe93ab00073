#pragma once

#include <string>

#include "onnxq/error.h"

namespace onnxq {

// The model may be sound, but onnxq does not build it. The exporter of the Python package may still take it.
class Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message) : Error(Kind::kInput, message) {}
};

}  // namespace onnxq
