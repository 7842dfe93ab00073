// The field numbers of onnx.proto that onnxq interprets.
#pragma once

#include <array>
#include <cstdint>

namespace onnxq::field {

using Number = std::uint32_t;

namespace model {
inline constexpr Number kIrVersion = 1, kGraph = 7, kOpset = 8, kFunction = 25;
}
namespace opset {
inline constexpr Number kDomain = 1, kVersion = 2;
}
namespace function {
inline constexpr Number kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10;
inline constexpr Number kDefaultAttribute = 11, kValueInfo = 12, kOverload = 13;
}  // namespace function
namespace graph {
inline constexpr Number kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13,
                        kSparseInitializer = 15;
}
namespace node {
inline constexpr Number kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8;
}
namespace attribute {
inline constexpr Number kName = 1, kType = 20, kReference = 21;
// The field that holds the value, indexed by Attribute::Type.
inline constexpr std::array<Number, 15> kValueOfType = {0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 22, 23, 14, 15};
}  // namespace attribute
namespace tensor {
inline constexpr Number kDims = 1, kType = 2, kFloatData = 4, kInt32Data = 5, kStringData = 6, kInt64Data = 7;
inline constexpr Number kName = 8, kRawData = 9, kDoubleData = 10, kUint64Data = 11, kExternalData = 13, kLocation = 14;
}  // namespace tensor
namespace sparse_tensor {
inline constexpr Number kValues = 1, kIndices = 2;
}
namespace entry {
inline constexpr Number kKey = 1, kValue = 2;
}
namespace value_info {
inline constexpr Number kName = 1, kType = 2;
}
namespace type {
inline constexpr Number kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9;
// Within those.
inline constexpr Number kElement = 1, kShape = 2, kMapValue = 2;
}  // namespace type
namespace shape {
inline constexpr Number kDimension = 1;
// Within that.
inline constexpr Number kSize = 1, kSymbol = 2;
}  // namespace shape

}  // namespace onnxq::field
