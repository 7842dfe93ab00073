// The 8-bit forms of values. As in onnxruntime, the first reader of a value decides its form, and later ones share it.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "compat/script_editor.h"
#include "graph/graph.h"

namespace onnxq::compat {

struct QuantizedValue {
  enum class Origin : std::uint8_t {
    kWeight,      // Stored.
    kActivation,  // From DynamicQuantizeLinear.
    kMoved,       // From a Gather or Transpose of other codes.
  };

  ValueId codes = kAbsent;
  ValueId scale = kAbsent;
  ValueId zero_point = kAbsent;
  Origin origin = Origin::kWeight;
  bool is_signed = false;
  bool has_one_scale = true;  // Else one for each step of the last axis.
  bool is_dynamic = false;    // The scale is found at run time.
};

// What a reader asks of a weight that has no form yet. The default is that of tables and activations.
struct Request {
  bool is_signed = false;
  bool per_channel = false;
  bool reduce_range = false;
};

class QuantizedValues {
 public:
  QuantizedValues(ScriptEditor& editor, bool integer_ops) : editor_(editor), integer_ops_(integer_ops) {}

  bool empty() const { return forms_.empty() && lstm_forms_.empty(); }
  // Null if `value` has no form.
  const QuantizedValue* find(ValueId value) const;
  // The form of `value`, made if need be: stored for a weight, which the editor must accept, else found at run time.
  QuantizedValue quantize(ValueId value, const Request& request = {});
  // The form of a rank-3 weight of an LSTM, with its last two axes swapped. Other operators do not share it.
  QuantizedValue quantize_for_lstm(ValueId value);
  // The weight in float again, from that form.
  ValueId dequantize_for_lstm(ValueId value);

  // Emits `node`, a Gather or Transpose, on `input`, the form of its first input, and gives its output a form.
  void move_codes(Node& node, const QuantizedValue& input);

  // Notes that the current graph reads `value` in float. `noticed` says whether onnxruntime's quantizer looks at such a
  // read; where it does, a weight of this graph that has a form gives way to its dequantized values.
  void read_as_float(ValueId value, bool noticed = true);
  // Makes a weight that has a form give way to its dequantized values, in whichever graph it is.
  void replace_weight(ValueId value) { reads_[value].noticed = true; }
  // Ends the current graph.
  void finish(Graph& graph);

 private:
  struct Reads {
    bool noticed = false;
    bool unnoticed = false;
  };

  QuantizedValue store(ValueId value, const Int8Tensors& tensors, const Dims& dims, const Dims& scale_dims);
  // Emits the nodes that compute `result`, a value of the graph that owns `weight`, with standard float operators.
  void emit_float_arithmetic(ValueId weight, ValueId codes, ValueId scale, ValueId zero_point, ValueId result);

  ScriptEditor& editor_;
  bool integer_ops_;
  std::unordered_map<ValueId, QuantizedValue> forms_;
  std::unordered_map<ValueId, QuantizedValue> lstm_forms_;
  std::unordered_map<ValueId, ValueId> lstm_floats_;
  std::map<ValueId, Reads> reads_;  // Of values that have a form. Ordered, so that warnings are.
};

}  // namespace onnxq::compat
