// A model seen as one flat list of steps, each of which computes either in float32 or in float16.
//
// A step is a node, or one value's passage into or out of a subgraph. Casts between float32 and float16 are no steps:
// their result is another name for their input, and they are made anew wherever a reader needs the other type.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/types.h"
#include "lower/half/effects.h"
#include "options/settings.h"

namespace onnxq::half {

inline constexpr std::uint32_t kNoStep = UINT32_MAX;

// The type that a step reads or writes a value in.
enum class Need : std::uint8_t {
  kNotFloat,  // Neither float32 nor float16, or unknown.
  kOfStep,    // Float32 now, and float16 if the step becomes so.
  kFloat,
  kHalf,
  kEither,  // Float32 now, but the reader takes whichever type there is.
};

struct Port {
  ValueId* place = nullptr;  // Where the model names the value.
  ValueId value = kAbsent;   // The value that this name is a cast of, or itself.
  Need need = Need::kNotFloat;

  bool is_float32() const { return need != Need::kNotFloat && need != Need::kHalf; }
};

struct Step {
  Node* node = nullptr;  // For a passage, the If, Loop or Scan. Null for the outputs of the model.
  const Graph* graph = nullptr;
  const Node* blocked_by = nullptr;  // The node, or one around it, if its operator is on the block list.
  Effect effect = Effect::kOther;
  bool must_stay = false;  // Because float16 would be invalid.
  std::span<const Port> inputs;
  std::span<const Port> outputs;
};

struct Flow {
  std::vector<Step> steps;  // In order of execution.
  std::vector<Port> ports;  // Behind the steps' spans.
  bool has_loops = false;

  // For each value.
  std::vector<InferredType> types;
  std::vector<ValueId> origin;          // As Port::value.
  std::vector<std::uint32_t> producer;  // kNoStep for constants and for the inputs of the model.
  std::vector<TensorPtr> constants;     // Initializers and Constant nodes.
  std::vector<const Graph*> initializer_of;
  std::vector<bool> is_model_input;  // Initializers that a caller may override count too, unless they are constants.
  std::vector<bool> is_long_sum;     // As find_long_sums() has it; none under --compat.

  Flow() = default;
  Flow(Flow&&) = default;
  Flow& operator=(Flow&&) = default;
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  ~Flow() = default;
};

// A tensor of this many elements is worth a Cast to store it in float16.
inline constexpr std::int64_t kLargeElements = 1024;

// Points into `model`, whose only change is that CastLike becomes Cast. An initializer that is also an input counts as
// a constant if it is large, or under --compat.
Flow trace_flow(ModelGraph& model, const Settings& settings);

}  // namespace onnxq::half
