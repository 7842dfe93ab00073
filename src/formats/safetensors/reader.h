#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/json/json_field.h"
#include "platform/file.h"
#include "tensor/tensor.h"

namespace onnxq {

// The header of a safetensors file. Its tensors stay in the file. Errors name it.
class Safetensors {
 public:
  explicit Safetensors(std::shared_ptr<const InputFile> file);

  // Null if the metadata lacks the key.
  const std::string* metadata(std::string_view key) const;
  bool has(const std::string& name) const { return entries_.contains(name); }
  // Throws unless there is such a float32 tensor of these dimensions, where -1 stands for any size.
  TensorPtr floats(const std::string& name, const Dims& dims) const;
  // Every tensor, under its name, in the order of the file. One of a type that ElementType lacks has kUndefined. Throws
  // if one does not fit its place, or two overlap.
  std::vector<TensorPtr> tensors() const;

 private:
  struct Placed {
    std::shared_ptr<Tensor> tensor;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  Placed locate(const JsonField& entry) const;

  std::shared_ptr<const InputFile> file_;
  std::uint64_t data_start_ = 0;
  std::unordered_map<std::string, JsonField> entries_;
};

}  // namespace onnxq
