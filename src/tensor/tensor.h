#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/bytes.h"

namespace onnxq {

// The numbers of TensorProto.DataType. Types that are not listed here pass through by number.
enum class ElementType : std::int32_t {  // NOLINT(performance-enum-size): holds whatever a file gives.
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kHalf = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
};

// Zero for strings and unknown types.
int bit_width(ElementType type);
// "float32", "int8" and so on.
std::string element_name(ElementType type);
// The two types that weights are quantized from.
inline bool is_float_or_half(ElementType type) { return type == ElementType::kFloat || type == ElementType::kHalf; }

using Dims = std::vector<std::int64_t>;

class Encoder;

// A tensor's type and shape, and where its bytes are or will come from. Never changed once it is shared.
struct Tensor {
  std::string name;  // As read. An initializer is written under the name of its value instead.
  ElementType type = ElementType::kUndefined;
  Dims dims;

  // A stored tensor has `bytes`, laid out as raw_data. A lazy one is output number `part` of `encoder`. Strings, and
  // unknown types outside raw_data, have neither.
  BytesPtr bytes;
  std::shared_ptr<const Encoder> encoder;
  int part = 0;

  // The float_data, int32_data or like fields exactly as the file spelled them; null if it did not use them.
  BytesPtr typed_fields;
  // The fields that onnxq does not interpret, in wire format, here and in every struct of the graph.
  std::string other_fields;

  std::int64_t rank() const { return static_cast<std::int64_t>(dims.size()); }
  // The reader has checked that neither overflows.
  std::int64_t elements() const;
  std::uint64_t byte_size() const;
};

using TensorPtr = std::shared_ptr<const Tensor>;

// `bytes` in the layout of raw_data.
TensorPtr make_tensor(ElementType type, Dims dims, std::span<const std::byte> bytes);
TensorPtr make_floats(Dims dims, std::span<const float> values);
TensorPtr make_scalar(float value);
TensorPtr make_int64s(std::span<const std::int64_t> values);  // Of rank 1.

// The values of a stored int32 or int64 tensor of at most 64 elements, as shapes and axes are.
std::optional<std::vector<std::int64_t>> small_integers(const Tensor& tensor);

struct SparseTensor {
  TensorPtr values;  // Carries the name.
  TensorPtr indices;
  std::string other_fields;
};

}  // namespace onnxq
