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

// Stages say what is wrong with their input; the caller that knows its file adds the name. Other kinds pass as they
// are.
[[noreturn]] inline void rethrow_about(const std::filesystem::path& file, const Error& error) {
  if (error.kind() != Error::Kind::kInput) throw error;
  fail_input(formatted("{}: {}", printable_path(file), error.what()), error.hint());
}

}  // namespace onnxq
