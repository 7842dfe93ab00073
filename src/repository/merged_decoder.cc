#include "repository/merged_decoder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "formats/onnx/naming.h"
#include "passes/inline_functions.h"
#include "passes/lift_weights.h"

namespace onnxq {
namespace {

constexpr const char* kHint = "pass --export";

// Scalars and shapes stay in their branch, where the runtime's shape inference can read them.
bool is_weight(const Tensor& tensor) {
  const bool is_shape =
      tensor.rank() == 1 && (tensor.type == ElementType::kInt32 || tensor.type == ElementType::kInt64);
  return tensor.bytes && tensor.rank() > 0 && !is_shape;
}

using Content = std::tuple<ElementType, Dims, std::uint64_t, std::uint64_t>;

Content content_of(const Tensor& tensor) {
  constexpr std::uint64_t kPiece = std::uint64_t{1} << 20;
  std::vector<XXH128_hash_t> hashes;
  std::vector<std::byte> piece;
  for (std::uint64_t offset = 0; offset < tensor.bytes->size(); offset += kPiece) {
    piece.resize(std::min(kPiece, tensor.bytes->size() - offset));
    tensor.bytes->read(offset, piece);
    hashes.push_back(XXH3_128bits(piece.data(), piece.size()));
  }
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return {tensor.type, tensor.dims, hash.high64, hash.low64};
}

// A decoder on its way to being a branch.
struct Half {
  explicit Half(ModelGraph decoder) : model(std::move(decoder)) {
    unlist_initializers(model);
    // The two may each have a function of one name.
    inline_functions(model, Inline::kAll);
    merged_id.resize(model.values.size());
  }

  const std::string& name(ValueId value) const { return model.values.name(value); }

  ModelGraph model;
  std::vector<ValueId> merged_id;  // For each of its values.
};

// A symbolic length of the later decoder wins, as only that one tells the mask's length from the input's.
void take_symbols(ValueInfo& kept, const ValueInfo& later) {
  if (!kept.type || !kept.type->containers.empty() || !kept.type->shape || !later.type || !later.type->shape) return;
  for (std::size_t axis = 0; axis < std::min(kept.type->shape->size(), later.type->shape->size()); ++axis) {
    if (!(*later.type->shape)[axis].symbol.empty()) (*kept.type->shape)[axis] = (*later.type->shape)[axis];
  }
  kept.type->wire.clear();
}

class Merger {
 public:
  Merger(ModelGraph first, ModelGraph cached, SameWeights same)
      : first_(std::move(first)), cached_(std::move(cached)), same_(same) {}

  ModelGraph merge() && {
    // Before version 4, every initializer must be an input.
    merged_.ir_version = std::max({first_.model.ir_version, cached_.model.ir_version, std::int64_t{4}});
    set_name(merged_.other_fields, "onnxq");
    set_name(merged_.graph.other_fields, "merged");
    for (Half* half : {&first_, &cached_}) {
      add_opsets(*half);
      add_inputs(*half);
    }
    const ValueId condition = add_condition();
    // Every name that can stay is taken before any is invented.
    for (Half* half : {&first_, &cached_}) keep_names(*half);
    for (Half* half : {&first_, &cached_}) hoist_weights(*half);

    const std::vector<ValueInfo> outputs = first_.model.graph.outputs;
    check_outputs(outputs);
    Node choice = make_node("If", {condition}, {});
    choice.name = "If";
    choice.set(branch("else_branch", "no_past", first_, outputs));
    choice.set(branch("then_branch", "with_past", cached_, outputs));
    for (ValueInfo output : outputs) {
      output.value = choice.outputs.emplace_back(merged_.values.declare(first_.name(output.value)));
      merged_.graph.outputs.push_back(std::move(output));
    }
    merged_.graph.nodes.push_back(std::move(choice));
    return std::move(merged_);
  }

 private:
  void add_opsets(const Half& half) {
    if (!half.model.functions.empty()) fail_input("the decoders have functions that cannot be inlined", kHint);
    for (const OpsetImport& opset : half.model.opsets) {
      merged_.import_domain(opset.domain, opset.version);
      if (merged_.opset(opset.domain) != opset.version) {
        fail_input("the two decoders use different opsets, so they cannot be merged", kHint);
      }
    }
  }

  void add_inputs(Half& half) {
    std::vector<ValueInfo>& inputs = merged_.graph.inputs;
    for (const ValueInfo& input : std::exchange(half.model.graph.inputs, {})) {
      if (std::ranges::count(half.model.graph.initializers, input.value, &Initializer::value) > 0) continue;
      const auto [entry, is_new] = input_index_.try_emplace(half.name(input.value), inputs.size());
      if (is_new) {
        inputs.emplace_back(input).value = merged_.values.declare(entry->first);
      } else {
        take_symbols(inputs[entry->second], input);
      }
      half.merged_id[input.value] = inputs[entry->second].value;
    }
  }

  ValueId add_condition() {
    const auto [entry, is_new] = input_index_.try_emplace("use_cache_branch", merged_.graph.inputs.size());
    if (!is_new) fail_input("a decoder that has the input \"use_cache_branch\" is merged already", kHint);
    const ValueType type = {.element = ElementType::kBool, .shape = std::vector<Dimension>{{1, {}}}};
    return merged_.graph.inputs.emplace_back(ValueInfo{merged_.values.declare(entry->first), type, {}}).value;
  }

  // Leaves out the weights, and any value that would hide an input which only the other decoder has.
  void keep_names(Half& half) {
    std::set<ValueId> weights;
    for (const Initializer& initializer : half.model.graph.initializers) {
      if (is_weight(*initializer.tensor)) weights.insert(initializer.value);
    }
    for (ValueId value = 1; value < half.merged_id.size(); ++value) {
      if (weights.contains(value) || input_index_.contains(half.name(value))) continue;
      half.merged_id[value] = merged_.values.declare(half.name(value));
    }
  }

  void hoist_weights(Half& half) {
    std::vector<Initializer>& initializers = half.model.graph.initializers;
    for (const auto& [value, tensor] : initializers) {
      if (!is_weight(*tensor)) continue;
      const bool is_by_name = same_ == SameWeights::kByName && !tensor->name.empty();
      ValueId& hoisted = is_by_name ? named_weights_[tensor->name] : weights_[content_of(*tensor)];
      if (hoisted == kAbsent) {
        hoisted = merged_.values.invent(half.name(value));
        merged_.graph.initializers.push_back({hoisted, tensor});
      }
      half.merged_id[value] = hoisted;
    }
    std::erase_if(initializers, [](const Initializer& initializer) { return is_weight(*initializer.tensor); });
  }

  void check_outputs(const std::vector<ValueInfo>& outputs) const {
    std::set<std::string> names;
    for (const ValueInfo& output : outputs) names.insert(first_.name(output.value));
    for (const ValueInfo& output : cached_.model.graph.outputs) {
      if (names.contains(cached_.name(output.value))) continue;
      fail_input(formatted("the decoder with a cache has the output {}, which the other lacks",
                           quote(cached_.name(output.value))),
                 kHint);
    }
    for (const std::string& name : names) {
      if (input_index_.contains(name)) fail_input(formatted("{} is both an input and an output", quote(name)), kHint);
    }
  }

  void renumber(Half& half) {
    const auto change = [&](ValueId& value) {
      if (value == kAbsent) return;
      ValueId& id = half.merged_id[value];
      if (id == kAbsent) id = merged_.values.invent(half.name(value));
      value = id;
    };
    for_each_graph(half.model.graph, [&](Graph& graph) {
      for (auto* infos : {&graph.inputs, &graph.outputs, &graph.value_info}) {
        for (ValueInfo& info : *infos) change(info.value);
      }
      for (Initializer& initializer : graph.initializers) change(initializer.value);
      for (SparseInitializer& initializer : graph.sparse_initializers) change(initializer.value);
      for (Node& node : graph.nodes) {
        std::ranges::for_each(node.inputs, change);
        std::ranges::for_each(node.outputs, change);
      }
    });
  }

  // `outputs` are those of the first decoder, under its own ids.
  Attribute branch(std::string attribute, const std::string& name, Half& half, const std::vector<ValueInfo>& outputs) {
    Graph& graph = half.model.graph;
    std::map<std::string, std::size_t> place_of;
    for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
      place_of.emplace(half.name(graph.outputs[index].value), index);
    }
    renumber(half);
    const std::vector<ValueInfo> own = std::exchange(graph.outputs, outputs);
    for (ValueInfo& output : graph.outputs) {
      const std::string& wanted = first_.name(output.value);
      const auto place = place_of.find(wanted);
      output.value = place != place_of.end() ? own[place->second].value : add_empty(graph, wanted, output);
      // A branch may not pass an outer value on as it is.
      if (std::ranges::count(merged_.graph.initializers, output.value, &Initializer::value) > 0) {
        output.value =
            graph.nodes.emplace_back(make_node("Identity", {output.value}, {merged_.values.invent(wanted)})).output();
      }
    }
    set_name(graph.other_fields, name);
    Attribute result = {.name = std::move(attribute), .type = Attribute::Type::kGraph};
    result.graphs.push_back(std::move(graph));
    return result;
  }

  ValueId add_empty(Graph& graph, const std::string& name, const ValueInfo& like) {
    if (!like.type || !like.type->containers.empty()) {
      fail_input(formatted("only one decoder has the output {}, and it is not a plain tensor", quote(name)), kHint);
    }
    Dims dims;
    for (const Dimension& axis : like.type->shape.value_or(std::vector<Dimension>())) {
      dims.push_back(std::max<std::int64_t>(axis.size, 1));
    }
    dims.resize(std::max<std::size_t>(dims.size(), 1));
    dims.front() = 0;
    const bool is_free = cached_.model.values.find(name) == kAbsent;
    const ValueId value = is_free ? merged_.values.declare(name) : merged_.values.invent(name);
    const TensorPtr empty = make_tensor(like.type->element, std::move(dims), {});
    graph.nodes.emplace_back(make_node("Constant", {}, {value}, {tensor_attribute("value", empty)})).name =
        name + "/Constant";
    return value;
  }

  Half first_;
  Half cached_;
  SameWeights same_;
  ModelGraph merged_;
  std::map<std::string, std::size_t> input_index_;
  std::map<Content, ValueId> weights_;
  std::map<std::string, ValueId> named_weights_;
};

}  // namespace

ModelGraph merge_decoders(ModelGraph first, ModelGraph cached, SameWeights same) {
  return Merger(std::move(first), std::move(cached), same).merge();
}

}  // namespace onnxq
