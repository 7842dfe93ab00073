#pragma once

#include <cstdint>
#include <vector>

#include "analyse/roles.h"
#include "encode/encoders.h"
#include "graph/graph.h"
#include "graph/usage.h"

namespace onnxq {

// Whether a tensor is large enough for quantizing to pay for the nodes that it adds.
bool is_weight_sized(const Tensor& tensor);

// Whether at most one dimension is not 1, as in a bias or a gain.
bool is_vector(const Tensor& tensor);

// A tensor seen as a matrix of `rows` rows, whose rows or columns are the channels that get a scale each.
struct Channels {
  std::int64_t rows = 1;
  Axis axis = Axis::kRows;

  bool operator==(const Channels&) const = default;
};

struct Reader {
  const Node* node = nullptr;  // Null if the weight itself is the output of a graph.
  std::size_t input = 0;
  // Never kMoved or kShapeOnly. Only a reader that gets the whole weight has a role before kLinear.
  Role role = Role::kExact;
  ElementType type = ElementType::kFloat;  // As the weight reaches this reader.
  Channels channels;                       // Of the stored tensor, as suits this reader.
  bool in_subgraph = false;
};

// An initializer of the main graph, with the nodes that read it directly or through Identity, Transpose and Cast.
struct Weight {
  ValueId value = kAbsent;
  TensorPtr tensor;
  std::vector<ValueId> aliases;  // The outputs of those nodes in between.
  std::vector<Reader> readers;
  bool is_input = false;  // A graph input of its name lets callers replace it.
  Channels channels;      // Those of the reader that has most to gain from them.

  std::int64_t columns() const { return tensor->elements() / channels.rows; }
  std::int64_t channel_count() const { return channels.axis == Axis::kRows ? channels.rows : columns(); }
  // The length of a channel.
  std::int64_t depth() const { return tensor->elements() / channel_count(); }

  // The first reader in this role that can use the weight's channels, or null.
  const Reader* reader(Role role) const;
  bool is_learned() const;
  // Tables and terms can be anything that an exporter has folded; this is whether some reader sums products with it.
  bool has_coefficients() const;
  bool is_only_looked_up() const;
};

std::vector<Weight> find_weights(const ModelGraph& model, const Usage& usage);

}  // namespace onnxq
