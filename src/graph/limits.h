// The limits that a model must keep to. Each is far above what real models need; docs/limits.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onnxq::limits {

// Of subgraphs, of types, and of subgraphs and function calls together.
inline constexpr int kNesting = 100;
// With function calls expanded.
inline constexpr std::uint64_t kNodes = 2'000'000;
// The memory for everything but the values of tensors.
inline constexpr std::uint64_t kGraphBytes = std::uint64_t{1} << 30;
// The memory for the copies of function bodies, when calls are expanded.
inline constexpr std::uint64_t kExpandedBytes = std::uint64_t{1} << 29;
// These two lists are searched from the start. Of one node or function:
inline constexpr std::size_t kAttributes = 1000;
// Of the model or one function, and of different domains in all of them:
inline constexpr std::size_t kOpsets = 1000;
inline constexpr std::size_t kRank = 64;
inline constexpr std::uint64_t kElements = std::uint64_t{1} << 48;

}  // namespace onnxq::limits
