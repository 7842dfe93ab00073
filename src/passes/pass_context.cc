#include "passes/pass_context.h"

#include <algorithm>
#include <array>
#include <string>

namespace onnxq {
namespace {

// Keeps a look at the readers of a value quick.
constexpr std::size_t kMostReaders = 64;

}  // namespace

const Node* PassContext::maker(ValueId value, const Node& reader) const {
  const Node* node = editor.producer(value);
  return node != nullptr && node->output() == value && &Editor::graph_of(*node) == &Editor::graph_of(reader) ? node
                                                                                                             : nullptr;
}

const Node* PassContext::made_by(ValueId value, std::string_view op_type, const Node& reader) const {
  const Node* node = maker(value, reader);
  return node != nullptr && node->is(op_type) ? node : nullptr;
}

bool PassContext::is_private(ValueId value, std::span<const Node* const> readers) const {
  return !editor.is_output(value) && editor.reader_count(value) <= kMostReaders &&
         std::ranges::all_of(editor.readers(value), [&](const Use& use) {
           return use.node->is("Shape") || std::ranges::find(readers, use.node) != readers.end();
         });
}

bool PassContext::is_private(ValueId value, const Node& reader) const { return is_private(value, std::array{&reader}); }

bool PassContext::is_blocked(const Node& node) const { return std::ranges::count(blocked_, node.op_type) != 0; }

std::string_view PassContext::objection_to_fusing(std::span<const Node* const> nodes) const {
  if (std::ranges::any_of(nodes, [&](const Node* node) { return is_blocked(*node); })) return kStepIsBlocked;
  const bool is_closed =
      std::ranges::all_of(nodes.subspan(1), [&](const Node* node) { return is_private(node->output(), nodes); });
  return is_closed ? std::string_view() : kStepIsReadElsewhere;
}

TensorPtr PassContext::own_constant(ValueId value) const {
  const TensorPtr& tensor = editor.constant(value);
  const bool is_own = tensor && tensor->bytes && tensor->type == ElementType::kFloat && tensor->elements() > 0 &&
                      editor.is_initializer(value) && editor.is_read_once(value);
  return is_own ? tensor : nullptr;
}

bool PassContext::bypass(const Node& node, ValueId value) {
  const ValueId output = node.output();
  editor.redirect(output, value);
  editor.erase_unused(output);
  return Editor::is_erased(node);
}

bool PassContext::replace(const Node& node, Builder& builder, ValueId result) {
  builder.finish(result, node.output(), node.name);
  for (const ValueId input : node.inputs) editor.erase_unused(input);
  return true;
}

void PassContext::change_input(const Node& node, std::size_t index, ValueId value) {
  const ValueId old = node.input(index);
  editor.set_input(node, index, value);
  editor.erase_unused(old);
}

void PassContext::rename(ValueId value) {
  const ValueId renamed = editor.new_value(editor.model().values.name(value));
  editor.set_output(*editor.producer(value), 0, renamed);
  editor.redirect(value, renamed);
}

bool PassContext::decline(std::string_view pattern, std::string_view reason) {
  ++outcomes_[{pattern, reason}];
  return false;
}

std::vector<Fusion> PassContext::fusions() const {
  std::vector<Fusion> list;
  list.reserve(outcomes_.size());
  for (const auto& [outcome, count] : outcomes_)
    list.push_back({std::string(outcome.first), count, std::string(outcome.second)});
  return list;
}

}  // namespace onnxq
