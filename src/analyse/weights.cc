#include "analyse/weights.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "analyse/final_roles.h"

namespace onnxq {
namespace {

constexpr std::int64_t kLeastWeightElements = 1024;
// A shorter channel would spend more than an eighth of its bytes on its scale.
constexpr std::int64_t kShortestChannel = 32;

// The weight as some value shows it.
struct View {
  ValueId value = kAbsent;
  ElementType type = ElementType::kFloat;
  bool transposed = false;
};

// Empty unless the node only passes the whole weight on.
std::optional<View> view_through(const Node& node, const Tensor& tensor, View view) {
  view.value = node.output();
  if (view.value == kAbsent) return std::nullopt;
  if (node.is("Identity")) return view;
  if (node.is("Cast")) {
    view.type = static_cast<ElementType>(node.int_or("to", 0));
    return is_float_or_half(view.type) ? std::optional(view) : std::nullopt;
  }
  if (!node.is("Transpose") || tensor.rank() != 2) return std::nullopt;
  const Attribute* order = node.attribute("perm");
  if (order == nullptr || order->ints != Dims{0, 1}) view.transposed = !view.transposed;
  return view;
}

// As many rows as leave each a useful length.
Channels trailing_channels(const Tensor& tensor) {
  std::int64_t rows = 1;
  for (const std::int64_t dim : tensor.dims) {
    if (tensor.elements() / (rows * dim) < kShortestChannel) break;
    rows *= dim;
  }
  return {rows, Axis::kRows};
}

// One channel for each step of the last axis, or for each place along all the others.
Channels last_axis_channels(const Tensor& tensor, Axis axis) { return {tensor.elements() / tensor.dims.back(), axis}; }

class WeightFinder {
 public:
  WeightFinder(const ModelGraph& model, const Usage& usage) : usage_(usage), final_roles_(model) {}

  Weight describe(const Initializer& initializer) const {
    Weight weight{.value = initializer.value, .tensor = initializer.tensor};
    const Tensor& tensor = *weight.tensor;
    std::vector<View> views = {{weight.value, tensor.type, false}};
    for (std::size_t next = 0; next < views.size(); ++next) {
      const View view = views[next];
      if (usage_.is_output(view.value)) {
        weight.readers.push_back(
            {nullptr, 0, final_roles_.as_output(view.value), view.type, trailing_channels(tensor)});
      }
      for (const Use& use : usage_.readers(view.value)) {
        if (const auto alias = use.input == 0 ? view_through(*use.node, tensor, view) : std::nullopt) {
          views.push_back(*alias);
          weight.aliases.push_back(alias->value);
        } else if (const Reader reader = classify(use, tensor, view); reader.role != Role::kShapeOnly) {
          weight.readers.push_back(reader);
        }
      }
    }
    weight.channels = weight.readers.empty() ? trailing_channels(tensor)
                                             : std::ranges::min_element(weight.readers, {}, &Reader::role)->channels;
    return weight;
  }

 private:
  Reader classify(const Use& use, const Tensor& tensor, const View& view) const {
    const Node& node = *use.node;
    Reader reader{
        &node, use.input, role_of(node, use.input), view.type, trailing_channels(tensor), usage_.is_in_subgraph(node)};
    const auto settle = [&](bool fits, Channels channels, Role otherwise) {
      if (fits) reader.channels = channels;
      if (!fits || node.input(0) == kAbsent) reader.role = otherwise;
    };
    switch (reader.role) {
      case Role::kProduct:
      case Role::kAttention: {
        const bool by_rows = view.transposed != (node.is("Gemm") && node.int_or("transB", 0) != 0);
        const Channels channels = last_axis_channels(tensor, by_rows ? Axis::kRows : Axis::kColumns);
        if (tensor.rank() > 2) reader.channels = channels;
        settle(tensor.rank() == 2 && node.output() != kAbsent, channels, Role::kLinear);
        break;
      }
      case Role::kLookup: {
        const std::int64_t axis = node.int_or("axis", 0);
        const bool takes_rows = tensor.rank() >= 2 && (axis == 0 || axis == -tensor.rank());
        settle(takes_rows && node.input(1) != kAbsent && node.output() != kAbsent,
               {tensor.dims.front(), view.transposed ? Axis::kColumns : Axis::kRows}, final_roles_.of(node, use.input));
        break;
      }
      case Role::kConv:
        settle(tensor.rank() >= 3 && node.output() != kAbsent, {tensor.dims.front(), Axis::kRows}, Role::kLinear);
        break;
      case Role::kLstm:
      case Role::kExperts:
        settle(tensor.rank() == 3, last_axis_channels(tensor, Axis::kRows), Role::kLinear);
        break;
      default:
        reader.role = final_roles_.of(node, use.input);
    }
    return reader;
  }

  const Usage& usage_;
  FinalRoles final_roles_;
};

}  // namespace

bool is_weight_sized(const Tensor& tensor) {
  return is_float_or_half(tensor.type) && tensor.bytes && tensor.elements() >= kLeastWeightElements;
}

bool is_vector(const Tensor& tensor) { return std::ranges::count(tensor.dims, 1) + 1 >= tensor.rank(); }

bool Weight::is_only_looked_up() const {
  return std::ranges::all_of(readers, [](const Reader& candidate) { return candidate.role == Role::kLookup; });
}

const Reader* Weight::reader(Role role) const {
  const auto found = std::ranges::find_if(
      readers, [&](const Reader& candidate) { return candidate.role == role && candidate.channels == channels; });
  return found == readers.end() ? nullptr : &*found;
}

bool Weight::is_learned() const { return std::ranges::any_of(readers, onnxq::is_learned, &Reader::role); }

bool Weight::has_coefficients() const {
  return std::ranges::any_of(readers, [](const Reader& candidate) {
    return onnxq::is_learned(candidate.role) && candidate.role != Role::kLookup;
  });
}

std::vector<Weight> find_weights(const ModelGraph& model, const Usage& usage) {
  const WeightFinder finder(model, usage);
  std::unordered_set<ValueId> inputs;
  for (const ValueInfo& input : model.graph.inputs) inputs.insert(input.value);

  std::vector<Weight> weights;
  for (const Initializer& initializer : model.graph.initializers) {
    if (!is_weight_sized(*initializer.tensor)) continue;
    weights.push_back(finder.describe(initializer));
    weights.back().is_input = inputs.contains(initializer.value);
  }
  return weights;
}

}  // namespace onnxq
