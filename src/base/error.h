#pragma once

#include <string>
#include <utility>

#include "base/text.h"
#include "onnxq/error.h"

namespace onnxq {

// Names and paths in a message go through quote() or printable_path().
[[noreturn]] inline void fail_input(const std::string& message, std::string hint = {}) {
  throw Error(Error::Kind::kInput, message, std::move(hint));
}

[[noreturn]] inline void fail_usage(const std::string& message, std::string hint = {}) {
  throw Error(Error::Kind::kUsage, message, std::move(hint));
}

}  // namespace onnxq
