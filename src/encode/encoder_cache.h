#pragma once

#include <any>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "encode/encoders.h"

namespace onnxq {

struct Encoders::Cache {
  // The result of the first call of `make` for these bytes and an equal spec.
  template <typename Spec, typename Make>
  auto get(const Tensor& source, const Spec& spec, const Make& make) {
    using Result = decltype(make());
    const std::scoped_lock lock(mutex_);
    std::vector<Entry>& entries = entries_[source.bytes];
    for (const Entry& entry : entries) {
      const Spec* known = std::any_cast<Spec>(&entry.spec);
      if (known != nullptr && entry.type == source.type && *known == spec) return std::any_cast<Result>(entry.result);
    }
    Result result = make();
    entries.push_back({source.type, spec, result});
    return result;
  }

  // The first vector of these very values that was used with the source, so that specs can compare addresses.
  DepthVector shared(const Tensor& source, const DepthVector& vector);

 private:
  struct Entry {
    ElementType type;
    std::any spec;
    std::any result;
  };

  std::mutex mutex_;
  std::unordered_map<BytesPtr, std::vector<Entry>> entries_;
  std::unordered_map<BytesPtr, std::vector<DepthVector>> vectors_;
};

}  // namespace onnxq
