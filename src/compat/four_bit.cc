#include <unordered_map>
#include <utility>
#include <vector>

#include "compat/steps.h"

namespace onnxq::compat {
namespace {

// The inputs that take the weight's place, as new initializers.
std::vector<ValueId> store_nbits(ScriptEditor& editor, ValueId value, const TensorPtr& source) {
  const Settings& settings = editor.settings();
  const BlockTensors tensors = editor.encoders().blocks(source, {.rows = source->dims[0],
                                                                 .block_size = settings.block_size,
                                                                 .symmetric = settings.is_symmetric,
                                                                 .rule = BlockSpec::Rule::kRound,
                                                                 .scale_type = source->type});
  std::vector<ValueId> stored{editor.store(value, "_Q4", tensors.codes),
                              editor.store(value, "_scales", tensors.scales)};
  if (tensors.zero_points) stored.push_back(editor.store(value, "_zero_points", tensors.zero_points));
  return stored;
}

std::vector<ValueId> store_bnb4(ScriptEditor& editor, ValueId value, const TensorPtr& source) {
  const Settings& settings = editor.settings();
  const Bnb4Tensors tensors = editor.encoders().bnb4(source, {.rows = source->dims[0],
                                                              .block_size = settings.block_size,
                                                              .normal_float = settings.quant_type == 1,
                                                              .scale_type = source->type});
  return {editor.store(value, "_Bnb4", tensors.codes), editor.store(value, "_absmax", tensors.absmax)};
}

std::vector<Attribute> attributes_for(const Settings& settings, const Dims& dims) {
  std::vector<Attribute> attributes{int_attribute("K", dims[0]), int_attribute("N", dims[1]),
                                    int_attribute("block_size", settings.block_size)};
  if (settings.mode == Mode::kBnb4) {
    attributes.push_back(int_attribute("quant_type", settings.quant_type));
    return attributes;
  }
  attributes.push_back(int_attribute("bits", 4));
  if (settings.accuracy_level) attributes.push_back(int_attribute("accuracy_level", *settings.accuracy_level));
  return attributes;
}

// The matrix that `node` multiplies by, if it is one to quantize.
TensorPtr quantizable_matrix(ScriptEditor& editor, const Node& node) {
  if (!node.is("MatMul") || node.inputs.size() != 2 || node.input(0) == kAbsent) return nullptr;
  const Weight* weight = editor.weight(node.input(1));
  if (weight == nullptr || !editor.settings().nodes.allows(node.op_type, node.name)) return nullptr;
  if (weight->stored->rank() != 2) {
    editor.keep(node.input(1), "--compat packs only weights of rank 2 into 4 bits");
    return nullptr;
  }
  // Only the asymmetric rule subtracts one extreme from the other, and it does so in float32.
  const bool subtracts = editor.settings().mode != Mode::kBnb4 && !editor.settings().is_symmetric;
  return editor.accepts(node.input(1), subtracts && !weight->is_half()) ? weight->stored : nullptr;
}

}  // namespace

void rewrite_four_bit(ScriptEditor& editor) {
  const bool bnb4 = editor.settings().mode == Mode::kBnb4;
  std::unordered_map<ValueId, std::vector<ValueId>> packed;
  editor.walk([&](const Node& node) {
    const TensorPtr matrix = quantizable_matrix(editor, node);
    if (!matrix) return false;
    std::vector<ValueId>& stored = packed[node.input(1)];
    if (stored.empty()) stored = (bnb4 ? store_bnb4 : store_nbits)(editor, node.input(1), matrix);

    std::vector<ValueId> inputs{node.input(0)};
    inputs.insert(inputs.end(), stored.begin(), stored.end());
    editor.emit_for(node, bnb4 ? "_Bnb4" : "_Q4",
                    make_node(bnb4 ? "MatMulBnb4" : "MatMulNBits", std::move(inputs), node.outputs,
                              attributes_for(editor.settings(), matrix->dims), kMicrosoftDomain));
    return true;
  });
  if (!packed.empty() && editor.settings().blocks("MatMul")) {
    editor.warn("the 4-bit step ignores op_block_list, as in the old script");
  }
}

}  // namespace onnxq::compat
