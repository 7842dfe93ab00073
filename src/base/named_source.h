#pragma once

#include <filesystem>
#include <memory>

#include "onnxq/source.h"

namespace onnxq {

// A source that messages and reports can name.
class NamedSource : public Source {
 public:
  // Only that of an InputFile leads anywhere.
  virtual const std::filesystem::path& path() const = 0;
  // Throws if the bytes are known to have changed since the source was opened.
  virtual void check_unchanged() const {}
};

using NamedSourcePtr = std::shared_ptr<const NamedSource>;

}  // namespace onnxq
