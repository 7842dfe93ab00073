#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "graph/shapes.h"
#include "onnxq/onnxq.h"
#include "passes/merged_constants.h"

namespace onnxq {

// What the rules of the optimiser work with. A rule is given one node, whose inputs are in their final form. It edits
// only once all of its checks have passed, and returns whether the node is gone.
//
// A value that keeps its name keeps its meaning, since calibrations and `verify` know values by name.
class PassContext {
 public:
  // No fusion may swallow one of the operators in `blocked`, since the user has said how those are to compute.
  PassContext(Editor& model_editor, Shapes& model_shapes, std::span<const std::string> blocked = {})
      : editor(model_editor), shapes(model_shapes), blocked_(blocked) {}

  // The node of the standard operator that makes `value` in the graph of `reader`, or null.
  const Node* made_by(ValueId value, std::string_view op_type, const Node& reader) const;
  // The same for any operator.
  const Node* maker(ValueId value, const Node& reader) const;
  // Whether none but `readers` needs the elements of `value`.
  bool is_private(ValueId value, std::span<const Node* const> readers) const;
  bool is_private(ValueId value, const Node& reader) const;
  bool is_blocked(const Node& node) const;
  // Why the nodes, of which the first makes the result, cannot become one. Empty if they can.
  std::string_view objection_to_fusing(std::span<const Node* const> nodes) const;
  // The stored float32 tensor of an initializer that one input of one node reads, and that may thus be changed.
  TensorPtr own_constant(ValueId value) const;

  // Gives the node's readers `value` in place of its result. Returns whether that left the node without a use.
  bool bypass(const Node& node, ValueId value);
  // Gives the node's result to the new nodes of `builder`. Returns true.
  bool replace(const Node& node, Builder& builder, ValueId result);
  void change_input(const Node& node, std::size_t index, ValueId value);
  // For a value whose elements are about to change.
  void rename(ValueId value);

  // For the summary. Both texts are literals. `decline` returns false.
  void count(std::string_view pattern) { ++outcomes_[{pattern, {}}]; }
  bool decline(std::string_view pattern, std::string_view reason);
  std::vector<Fusion> fusions() const;

  Editor& editor;
  Shapes& shapes;
  MergedConstants merged;

 private:
  std::span<const std::string> blocked_;
  std::map<std::pair<std::string_view, std::string_view>, std::uint64_t> outcomes_;
};

// Reasons that several rules give.
inline constexpr std::string_view kStepIsReadElsewhere = "one of its steps is also read elsewhere";
inline constexpr std::string_view kStepIsBlocked = "one of its steps is in the block list";
inline constexpr std::string_view kNotFloat32 = "it does not compute in float32";

}  // namespace onnxq
