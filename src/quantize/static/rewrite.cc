// Conv(x, W, b) -> DQ(Q(Conv(DQ(Q(x)), DQ(Wq), DQ(bq)))). A Relu or a Clip stays before the last Q, where the runtime
// drops it. The result of an integer node has no reader but its Q, so all its readers get the rounded value.
//
// Where the opset is too old for that, the Conv is DQ(QLinearConv(Q(x), Wq, bq)), which is what the runtime would make.
#include "quantize/static/rewrite.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "graph/builder.h"
#include "quantize/static/constants.h"
#include "quantize/static/equalise.h"
#include "quantize/static/ranges.h"

namespace onnxq {
namespace {

class StaticRewriter {
 public:
  StaticRewriter(ModelGraph& model, const AnalysedModel& analysed, const Plan& plan, RewriteContext& context)
      : original_(model),
        usage_(original_),
        model_(model),
        editor_(model),
        statistics_(analysed.statistics),
        context_(context),
        settings_(*context.settings.static_settings),
        domain_(model.opset() < kOpsetWithQuantizeLinear ? kMicrosoftDomain : std::string_view()) {
    for (std::size_t index = 0; index < plan.decisions.size(); ++index) {
      planned_[analysed.weights[index].tensor->bytes.get()] = plan.decisions[index].scheme;
    }
  }

  void rewrite() && {
    const auto allows = [&](const IntegerNode& member) {
      return may_be_static(member, model_, statistics_, context_.settings);
    };
    std::vector<IntegerNode> weighted;
    for (const Node& node : original_.graph.nodes) {
      const auto member = as_weighted_node(usage_, node, settings_.stands_alone);
      if (member && allows(*member) && scheme_of(*member).is_static) weighted.push_back(*member);
    }

    const std::vector<IntegerNode> region = find_integer_region(original_.graph, usage_, weighted, allows);
    for (const IntegerNode& member : region) members_[member.node] = &member;
    warn(region);
    auto next = original_.graph.nodes.begin();
    for (const Node* node : editor_.nodes_of(model_.graph)) {
      const Node& source = *next++;
      if (Editor::is_erased(*node)) continue;
      place_ = Editor::before(*node);
      if (const auto member = members_.find(&source); member != members_.end())
        node = &replace_by_integer_node(*member->second, *node);
      round_outputs(*node);
    }
    for (const ValueId value : changed_) rename(value);
    editor_.finish();
    if (!domain_.empty() && !region.empty()) model_.import_domain(domain_, 1);
  }

 private:
  struct Grid : ActivationGrid {
    std::array<ValueId, 2> operands{};  // The scale and the zero point.
  };

  // A filter that is too small to count as a weight follows the settings, since one float node would break the chain.
  Scheme scheme_of(const IntegerNode& member) const {
    const Bytes* bytes = member.weight->bytes.get();
    if (const auto planned = planned_.find(bytes); planned != planned_.end()) return planned->second;
    const Settings& settings = context_.settings;
    return {.storage = settings.weight_type == WeightType::kQInt8 ? Scheme::Storage::kInt8 : Scheme::Storage::kUint8,
            .per_tensor = !settings.per_channel || !allows_channel_scales(*member.node, model_, settings_),
            .reduce_range = settings.reduce_range,
            .is_static = !context_.pinned.contains(bytes)};
  }

  void warn(const std::vector<IntegerNode>& region) {
    if (region.empty()) {
      context_.warnings.push_back(
          formatted("no node has fixed ranges: that takes a Conv{} of the main graph with constant float32 weights, in "
                    "opset {} or later",
                    settings_.stands_alone ? ", MatMul or Gemm" : "", oldest_static_opset(settings_)));
    }
    const auto lacks_scales = [&](const IntegerNode& member) {
      return member.weight && !allows_channel_scales(*member.node, model_, settings_);
    };
    if (const auto count = std::ranges::count_if(region, lacks_scales); count > 0 && context_.settings.per_channel) {
      context_.warnings.push_back(
          formatted("{} of the static weights have one scale each, since the model has opset {}; export it with {} or "
                    "later for one in each channel",
                    count, model_.opset(), kOpsetWithChannelScales));
    }
    const auto forks = [&](const IntegerNode& member) {
      return member.output != kAbsent && usage_.readers(member.output).size() > 1;
    };
    // Symmetric ranges are for runtimes that take nothing else.
    if (settings_.signed_activations && !settings_.symmetric_activations && std::ranges::any_of(region, forks)) {
      context_.warnings.emplace_back(
          "on x86, onnxruntime computes in float around each QInt8 activation that has several readers, which can be "
          "slower than the float model; QUInt8 activations give the same numbers without that");
    }
  }

  Builder builder_for(ValueId value) { return {editor_, place_, model_.values.name(value)}; }

  const Grid& grid_of(ValueId value) {
    if (const auto known = grids_.find(value); known != grids_.end()) return known->second;
    const std::string name = model_.values.name(value);
    const auto [scale, zero] = choose_grid(*statistics_.range_of(name), statistics_.histogram_of(name), settings_);
    const ElementType type = settings_.signed_activations ? ElementType::kInt8 : ElementType::kUint8;
    const std::array code = {static_cast<std::byte>(settings_.signed_activations ? zero ^ 0x80 : zero)};
    Builder builder = builder_for(value);
    return grids_[value] = {{scale, zero},
                            {builder.constant("scale", make_scalar(scale)),
                             builder.constant("zero_point", make_tensor(type, {}, code))}};
  }

  // Adds the pair that rounds `from` to the grid of `value`.
  ValueId round_trip(ValueId from, ValueId value) {
    const auto [scale, zero] = grid_of(value).operands;
    Builder builder = builder_for(value);
    return dequantize(builder, {builder.op("QuantizeLinear", {from, scale, zero}, {}, domain_), scale, zero});
  }

  ValueId dequantize(Builder& builder, std::vector<ValueId> inputs, std::vector<Attribute> attributes = {}) const {
    return builder.op("DequantizeLinear", std::move(inputs), std::move(attributes), domain_);
  }

  ValueId rounded(ValueId value) {
    if (!rounded_.contains(value)) rounded_[value] = round_trip(value, value);
    return rounded_[value];
  }

  void round_outputs(const Node& node) {
    place_ = Editor::after(node);
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const ValueId output = node.outputs[index];
      if (to_round_.erase(output) == 0) continue;
      editor_.set_output(node, index, builder_for(output).value("unrounded"));
      builder_for(output).finish(round_trip(node.outputs[index], output), output);
      rounded_[output] = output;
    }
  }

  const Node& replace_by_integer_node(const IntegerNode& member, const Node& old) {
    Node node = *member.node;
    const ValueId input = node.input(0);
    for (std::size_t index = 0; index < member.inputs().size(); ++index)
      node.inputs[index] = rounded(node.inputs[index]);
    if (member.norm != nullptr) {
      node.outputs.front() = member.norm->output();
      editor_.erase(*editor_.producer(member.norm->output()));
    }
    for (const ValueId output : member.outputs()) {
      if (member.keeps_range) grids_[output] = Grid(grid_of(input));
      to_round_.insert(output);
    }
    if (member.weight) replace_constants(member, node);
    editor_.erase(old);
    return editor_.insert(place_, std::move(node));
  }

  // `verify` takes a value for the float model's if it has the same name.
  void rename(ValueId value) {
    const ValueId renamed = editor_.new_value(model_.values.name(value) + "_static");
    editor_.set_output(*editor_.producer(value), 0, renamed);
    editor_.redirect(value, renamed);
  }

  // With one scale for all its filters, a weight would lose more by factors than the activations gain.
  const IntegerNode* taking_factors(const Node& node) const {
    const auto found = members_.find(&node);
    if (found == members_.end()) return nullptr;
    return found->second->weight && scheme_of(*found->second).per_tensor ? nullptr : found->second;
  }

  StaticConstants constants_of(const IntegerNode& member, const Scheme& scheme) {
    const ValueId input = member.node->input(0);
    const std::vector<ValueId> values =
        stretched_values(member, usage_, [&](const Node& node) { return taking_factors(node); });
    StaticPlace place{.input = {grid_of(input).scale, grid_of(input).zero},
                      .means = statistics_.means_of(model_.values.name(input)),
                      .top = values.empty() ? 0 : grid_of(member.output).high()};
    if (const auto found = stretched_.find(input); found != stretched_.end()) place.stretch = found->second;
    StaticConstants constants = make_static_constants(member, usage_, scheme, place, context_.encoders);
    if (!constants.stretch.empty()) {
      for (const ValueId value : values) stretched_[value] = constants.stretch;
      changed_.insert(values.begin(), values.end());
    }
    return constants;
  }

  // Nodes that share a weight share its codes, if they round it alike.
  ValueId codes_of(const IntegerNode& member, const StaticConstants& constants, Builder& builder) {
    const auto stretch = stretched_.find(member.node->input(0));
    const Attribute* dilations = member.node->attribute("dilations");
    ValueId& codes =
        codes_[{member.weight->bytes.get(), member.weight->dims, member.channels.axis, member.node->int_or("group", 1),
                dilations != nullptr ? dilations->ints : Dims(), constants.code_scales,
                stretch != stretched_.end() ? stretch->second : std::vector<float>()}];
    if (codes == kAbsent) codes = builder.constant("quantized", constants.codes);
    return codes;
  }

  void replace_constants(const IntegerNode& member, Node& node) {
    const Scheme scheme = scheme_of(member);
    const StaticConstants constants = constants_of(member, scheme);
    Builder builder = builder_for(node.input(1));
    const std::vector weight = {codes_of(member, constants, builder), builder.constant("scale", constants.scales),
                                builder.constant("zero_point", constants.zero_points)};
    const ValueId bias = constants.bias ? builder.constant("bias", constants.bias) : kAbsent;
    if (node.is("Conv") && model_.opset() < (scheme.per_tensor ? kOpsetWithQuantizeLinear : kOpsetWithChannelScales)) {
      fuse_conv(member, weight, bias, node);
      return;
    }
    const auto along = [&](std::int64_t axis) {
      return scheme.per_tensor ? std::vector<Attribute>() : std::vector{int_attribute("axis", axis)};
    };
    node.inputs.resize(2);
    node.inputs[1] = dequantize(builder, weight, along(member.channels.axis == Axis::kRows ? 0 : 1));
    if (bias != kAbsent)
      node.inputs.push_back(
          dequantize(builder, {bias, builder.constant("bias_scale", constants.bias_scales)}, along(0)));
  }

  // Adds a QLinearConv, and turns `node` into the DequantizeLinear of its result.
  void fuse_conv(const IntegerNode& member, const std::vector<ValueId>& weight, ValueId bias, Node& node) {
    const auto [scale, zero] = grid_of(member.output).operands;
    const ValueId result = node.output();
    Builder builder = builder_for(result);
    const ValueId codes = builder.value("quantized");
    node.op_type = "QLinearConv";
    node.domain = domain_;
    node.inputs = editor_.producer(node.input(0))->inputs;
    node.inputs.insert(node.inputs.end(), weight.begin(), weight.end());
    node.inputs.insert(node.inputs.end(), {scale, zero});
    if (bias != kAbsent) node.inputs.push_back(bias);
    node.outputs = {codes};
    builder.add(std::exchange(node, make_node("DequantizeLinear", {codes, scale, zero}, {result})));
    node.domain = domain_;
    if (result == member.output) {
      to_round_.erase(result);
      rounded_[result] = result;
    } else {
      changed_.insert(result);  // It is already held to the range of its Relu or Clip.
    }
  }

  const ModelGraph original_;  // What the integer region refers to.
  const Usage usage_;
  ModelGraph& model_;
  Editor editor_;
  Editor::Place place_;
  const Statistics& statistics_;
  RewriteContext& context_;
  const StaticSettings& settings_;
  std::string_view domain_;  // Of the integer operators.
  std::unordered_map<const Bytes*, Scheme> planned_;
  std::unordered_set<ValueId> to_round_;  // Results of integer nodes whose Relu or Clip is still to come.
  std::unordered_map<ValueId, Grid> grids_;
  std::unordered_map<ValueId, ValueId> rounded_;
  std::unordered_map<const Node*, const IntegerNode*> members_;
  std::unordered_map<ValueId, std::vector<float>> stretched_;  // The factors of a value's channels.
  std::set<ValueId> changed_;  // Those that differ from the float model's by more than rounding.
  std::map<std::tuple<const Bytes*, Dims, Axis, std::int64_t, Dims, std::vector<float>, std::vector<float>>, ValueId>
      codes_;
};

}  // namespace

void rewrite_static(ModelGraph& model, const AnalysedModel& analysed, const Plan& plan, RewriteContext& context) {
  StaticRewriter(model, analysed, plan, context).rewrite();
}

}  // namespace onnxq
