#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/tensors.h"
#include "models/value.h"

namespace onnxq::models {

// The tensors of a checkpoint whose names start alike, as those of a PyTorch module do.
class Module {
 public:
  explicit Module(CheckpointTensors& tensors) : tensors_(&tensors) {}

  // `name` may have dots.
  Module operator[](std::string_view name) const;
  Module operator[](std::int64_t index) const { return (*this)[std::to_string(index)]; }
  bool exists() const { return tensors_->has_prefix(prefix_); }
  bool has(std::string_view tensor) const { return tensors_->has(name_of(tensor)); }
  // That module if the checkpoint has it, else this one: a model without a head is saved without its prefix.
  Module body(std::string_view name) const;

  std::string name_of(std::string_view tensor) const { return prefix_ + std::string(tensor); }
  // "/encoder/layer.0/dense/MatMul", as PyTorch's exporter names a node.
  std::string node_name(std::string_view op_type) const;

  // These throw as CheckpointTensors::take() and take_tied() do. `twins` are whole names.
  TensorPtr tensor(std::string_view name, const Dims& dims, std::vector<std::string> twins = {}) const;
  Value weight(const Dims& dims) const { return constant(tensor("weight", dims)); }
  Value bias(std::int64_t size) const { return constant(tensor("bias", {size})); }
  void ignore(std::initializer_list<std::string_view> patterns) const;

 private:
  CheckpointTensors* tensors_;
  std::string prefix_;  // Empty, or it ends with a dot.
};

// The same bytes in another shape, and with `suffix` added to the name.
TensorPtr viewed_as(const TensorPtr& tensor, Dims dims, std::string_view suffix = {});

}  // namespace onnxq::models
