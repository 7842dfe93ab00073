#include "lower/half_cache.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "graph/editor.h"
#include "graph/types.h"

namespace onnxq {
namespace {

std::vector<ValueInfo*> ports_named(const ModelGraph& model, std::vector<ValueInfo>& ports, std::string_view start) {
  std::vector<ValueInfo*> found;
  for (ValueInfo& port : ports) {
    if (model.values.name(port.value).starts_with(start)) found.push_back(&port);
  }
  return found;
}

}  // namespace

bool narrow_cache(ModelGraph& model) {
  const std::vector<ValueInfo*> pasts = ports_named(model, model.graph.inputs, "past_key_values");
  const std::vector<ValueInfo*> presents = ports_named(model, model.graph.outputs, "present");
  if (pasts.empty() || pasts.size() != presents.size()) return false;
  const std::vector<InferredType> types = infer_types(model);
  Editor editor(model);
  const auto narrows = [&](const Use& use) {
    return use.node->is("Cast") && types[use.node->output()].element == ElementType::kHalf &&
           !editor.is_output(use.node->output());
  };
  const auto is_narrowed = [&](const ValueInfo* past) {
    return past->type && !editor.is_output(past->value) && std::ranges::all_of(editor.readers(past->value), narrows);
  };
  const auto is_widened = [&](const ValueInfo* present) {
    const Node* cast = editor.producer(present->value);
    return present->type && cast != nullptr && cast->is("Cast") && editor.reader_count(present->value) == 0 &&
           types[cast->input(0)].element == ElementType::kHalf && editor.is_read_once(cast->input(0)) &&
           editor.producer(cast->input(0)) != nullptr;
  };
  const bool suits = std::ranges::all_of(pasts, is_narrowed) && std::ranges::all_of(presents, is_widened);
  for (std::size_t index = 0; suits && index < pasts.size(); ++index) {
    pasts[index]->type->element = presents[index]->type->element = ElementType::kHalf;
    for (const Use& use : editor.readers(pasts[index]->value)) {
      editor.redirect(use.node->output(), pasts[index]->value);
      editor.erase(*use.node);
    }
    const Node& cast = *editor.producer(presents[index]->value);
    const Node& maker = *editor.producer(cast.input(0));
    const auto place =
        static_cast<std::size_t>(std::ranges::find(maker.outputs, cast.input(0)) - maker.outputs.begin());
    editor.erase(cast);
    editor.set_output(maker, place, presents[index]->value);
  }
  editor.finish();
  return suits;
}

}  // namespace onnxq
