#include "encode/encoders.h"

#include <algorithm>
#include <utility>

#include "encode/encoder_cache.h"

namespace onnxq {

Encoders::Encoders() : cache_(std::make_unique<Cache>()) {}
Encoders::~Encoders() = default;

DepthVector Encoders::Cache::shared(const Tensor& source, const DepthVector& vector) {
  if (!vector) return nullptr;
  const std::scoped_lock lock(mutex_);
  std::vector<DepthVector>& known = vectors_[source.bytes];
  for (const DepthVector& other : known) {
    if (std::ranges::equal(std::as_bytes(std::span(*other)), std::as_bytes(std::span(*vector)))) return other;
  }
  return known.emplace_back(vector);
}

TensorPtr reshaped(const TensorPtr& tensor, Dims dims) {
  if (tensor->dims == dims) return tensor;
  auto result = std::make_shared<Tensor>(*tensor);
  result->dims = std::move(dims);
  return result;
}

}  // namespace onnxq
