#pragma once

#include <memory>
#include <string_view>

#include "formats/onnx/wire_reader.h"
#include "io/data_files.h"
#include "tensor/tensor.h"

namespace onnxq {

// Reads the tensors of one model file, checking that each has as many values as its dimensions say.
class TensorReader {
 public:
  TensorReader(std::shared_ptr<const InputFile> file, DataFiles& data_files)
      : file_(std::move(file)), data_files_(data_files) {}

  TensorPtr dense(Message message);
  SparseTensor sparse(Message message);

 private:
  struct Storage;

  static void read_fields(Message& message, Tensor& tensor, Storage& storage);
  BytesPtr inline_bytes(WireSource& source, ByteRange range) const;
  BytesPtr external_bytes(const Tensor& tensor, const Storage& storage, std::uint64_t expected);
  void attach_typed_fields(WireSource& source, Tensor& tensor, const Storage& storage) const;

  std::shared_ptr<const InputFile> file_;
  DataFiles& data_files_;
};

}  // namespace onnxq
