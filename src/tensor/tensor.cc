#include "tensor/tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "base/text.h"

namespace onnxq {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor bytes are used as ONNX stores them");

struct TypeRow {
  std::string_view name;
  int bits;
};

// Indexed by ElementType.
constexpr auto kTypes = std::to_array<TypeRow>({
    {"undefined", 0},      {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
});

const TypeRow* find_row(ElementType type) {
  const auto index = static_cast<std::uint32_t>(type);
  return index < kTypes.size() ? &kTypes[index] : nullptr;
}

template <typename T>
std::vector<std::int64_t> read_integers(const Tensor& tensor) {
  std::vector<T> values(static_cast<std::size_t>(tensor.elements()));
  tensor.bytes->read(0, std::as_writable_bytes(std::span(values)));
  return {values.begin(), values.end()};
}

}  // namespace

int bit_width(ElementType type) {
  const TypeRow* row = find_row(type);
  return row != nullptr ? row->bits : 0;
}

std::string element_name(ElementType type) {
  const TypeRow* row = find_row(type);
  return row != nullptr ? std::string(row->name) : formatted("type {}", static_cast<int>(type));
}

std::int64_t Tensor::elements() const {
  std::int64_t count = 1;
  for (const std::int64_t dim : dims) count *= dim;
  return count;
}

std::uint64_t Tensor::byte_size() const {
  if (bytes) return bytes->size();
  if (!encoder) return typed_fields ? typed_fields->size() : 0;
  return static_cast<std::uint64_t>(ceil_div(elements() * bit_width(type), 8));
}

TensorPtr make_tensor(ElementType type, Dims dims, std::span<const std::byte> bytes) {
  auto tensor = std::make_shared<Tensor>();
  tensor->type = type;
  tensor->dims = std::move(dims);
  std::string copy(bytes.size(), '\0');
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(copy)).begin());
  tensor->bytes = memory_bytes(std::move(copy));
  return tensor;
}

TensorPtr make_floats(Dims dims, std::span<const float> values) {
  return make_tensor(ElementType::kFloat, std::move(dims), std::as_bytes(values));
}

TensorPtr make_scalar(float value) { return make_floats({}, {&value, 1}); }

TensorPtr make_int64s(std::span<const std::int64_t> values) {
  return make_tensor(ElementType::kInt64, {static_cast<std::int64_t>(values.size())}, std::as_bytes(values));
}

std::optional<std::vector<std::int64_t>> small_integers(const Tensor& tensor) {
  if (!tensor.bytes || tensor.elements() > 64) return std::nullopt;
  if (tensor.type == ElementType::kInt64) return read_integers<std::int64_t>(tensor);
  if (tensor.type == ElementType::kInt32) return read_integers<std::int32_t>(tensor);
  return std::nullopt;
}

}  // namespace onnxq
