// What is known of each value before the model runs: its type, its shape and, if it is small, its elements.
//
// Only what the operators guarantee counts as known. Exporters often give one name to axes that differ, and leave
// value_info stale, so each open axis of an input is an unknown of its own. The exceptions are caches that are
// declared alike, which have one length, and the open axis of a Reshape that the dynamo exporter wrote.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/editor.h"
#include "graph/sizes.h"
#include "graph/types.h"

namespace onnxq {

using SymbolicShape = std::vector<Size>;
// Of an int32, int64, bool or float32 tensor, in row-major order. A float is its bits.
using Elements = std::vector<Size>;

inline constexpr std::int64_t kMostKnownElements = 64;

class Shapes {
 public:
  // `types` are those of the model before the editor took it. The editor's insertions are followed from now on.
  Shapes(Editor& editor, std::vector<InferredType> types);
  ~Shapes() { editor_.observe({}); }
  Shapes(const Shapes&) = delete;
  Shapes& operator=(const Shapes&) = delete;

  // Works out the node's outputs. Call it for each node in the order of Editor::walk().
  void infer(const Node& node);

  // kUndefined for anything but a tensor.
  ElementType type(ValueId value);
  // Null if not even the rank is known. These pointers last until the value is inferred again.
  const SymbolicShape* shape(ValueId value);
  const Elements* elements(ValueId value);
  // -1 if it is not known.
  std::int64_t rank(ValueId value);
  // The size of an axis, counted from the end if negative; -1 unless it is fixed.
  std::int64_t fixed_size(ValueId value, std::int64_t axis);
  // The elements of an integer tensor, if all are fixed.
  std::optional<Dims> integers(ValueId value);
  // The one element of a float32 tensor.
  std::optional<float> number(ValueId value);
  // What a node is given as the attribute `name` or, in newer opsets, as an input. An empty list if it has neither.
  std::optional<Dims> setting(const Node& node, std::string_view name, std::size_t input);
  // Whether the sizes are equal, or axes of inputs that the model gives one name. Rely on that only where a model that
  // misnames its axes would fail, and not compute something else.
  bool are_declared_equal(Size a, Size b) const;

  Sizes& sizes() { return sizes_; }
  const Editor& editor() const { return editor_; }

 private:
  struct Facts {
    bool is_set = false;
    std::optional<SymbolicShape> shape;
    std::optional<Elements> elements;
  };

  Facts& facts(ValueId value);
  void declare_inputs();
  bool is_cache(ValueId input) const;
  void infer_branches(const Node& node);

  Editor& editor_;
  Sizes sizes_;
  std::vector<InferredType> types_;
  std::deque<Facts> facts_;
  std::map<Size, std::string_view> symbols_;
};

// The axis counted from the front, or empty if it is out of range.
std::optional<std::size_t> axis_index(std::int64_t axis, std::size_t rank);
// Empty unless all are fixed.
std::optional<Dims> fixed_sizes(const std::vector<Size>& sizes);
// The order of a Transpose's axes, or empty if it is no permutation of `rank` of them.
std::optional<Dims> permutation(const Node& transpose, std::size_t rank);

}  // namespace onnxq
