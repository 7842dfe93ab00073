#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

struct InferredType {
  ElementType element = ElementType::kUndefined;  // Also for maps and sparse tensors.
  std::uint8_t nesting = 0;                       // How many sequences and optionals are around the tensor.

  bool is_known() const { return element != ElementType::kUndefined; }
};

// The type of each value of the main graph and its subgraphs: what follows from the schemas and attributes, else what
// the model declares, else unknown. Calls of functions count as unknown operators.
std::vector<InferredType> infer_types(const ModelGraph& model);
// Adds those of a new node without subgraphs. `types` has a place for each value.
void infer_output_types(const ModelGraph& model, const Node& node, std::vector<InferredType>& types);

// How the values of a Loop or Scan line up with those of its body. State `i` is the node's input `first_input + i`, the
// body's input `first_body_input + i` and output `first_body_output + i`, and the node's output `i`. Scanned inputs and
// outputs follow the states.
struct LoopLayout {
  std::size_t states = 0;
  std::size_t first_input = 0;
  std::size_t first_body_input = 0;
  std::size_t first_body_output = 0;
};

// Empty unless the node is a Loop or Scan with one body, whose inputs and outputs agree with its own in number.
std::optional<LoopLayout> loop_layout(const Node& node, std::int64_t opset);

// Whether the node is an If with two branches that each have as many outputs as it has.
bool is_sound_if(const Node& node);

}  // namespace onnxq
