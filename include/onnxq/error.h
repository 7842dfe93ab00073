#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

namespace onnxq {

// The only exception, besides std::bad_alloc, that the library throws. what() says which file and what was found.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kInput,      // A damaged or unsuitable model, config or recipe.
    kIo,         // The system refused to read or write.
    kUsage,      // The options make no sense.
    kCancelled,  // The progress callback asked to stop.
  };

  Error(Kind kind, const std::string& message, std::string hint = {})
      : std::runtime_error(message), kind_(kind), hint_(std::make_shared<const std::string>(std::move(hint))) {}

  Kind kind() const { return kind_; }
  // What to do about it; may be empty.
  const std::string& hint() const { return *hint_; }

 private:
  Kind kind_;
  std::shared_ptr<const std::string> hint_;  // Shared, so that copying the exception cannot throw.
};

}  // namespace onnxq
