#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/named_source.h"
#include "formats/onnx/wire_reader.h"
#include "tensor/tensor.h"

namespace onnxq {

// Gives the data file at a location that a model names, or throws.
using OpenDataFile = std::function<NamedSourcePtr(const std::string& location)>;

// Reads the tensors of one model file, checking that each has as many values as its dimensions say.
class TensorReader {
 public:
  TensorReader(SourcePtr file, OpenDataFile open_data_file)
      : file_(std::move(file)), open_data_file_(std::move(open_data_file)) {}

  TensorPtr dense(Message message);
  SparseTensor sparse(Message message);

 private:
  struct Storage;

  static void read_fields(Message& message, Tensor& tensor, Storage& storage);
  BytesPtr inline_bytes(WireSource& source, ByteRange range) const;
  BytesPtr external_bytes(const Tensor& tensor, const Storage& storage, std::uint64_t expected);
  void attach_typed_fields(WireSource& source, Tensor& tensor, const Storage& storage) const;

  SourcePtr file_;
  OpenDataFile open_data_file_;
};

}  // namespace onnxq
