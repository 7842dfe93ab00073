#include "quantize/rewrite.h"
#include "options/target.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "encode/stored_values.h"
#include "quantize/codecs/codec.h"
#include "quantize/codecs/eight_bit.h"
#include "quantize/codecs/experts.h"
#include "quantize/folding.h"
#include "quantize/neighbours.h"
#include "quantize/split_results.h"

namespace onnxq {
namespace {

// A table of positions or token types is about this small.
constexpr std::int64_t kMostUnpackedTableElements = std::int64_t{1} << 20;

struct JoinedProducts {
  std::vector<const Node*> nodes;
  Dims widths;
};

struct StoredWeight {
  const Weight* weight = nullptr;
  std::unique_ptr<Codec> codec;
  EightBitCodec* eight_bit = nullptr;  // The same object, if it is one.
  DepthVector factors;
  ValueId inverse_factors = kAbsent;
  Refined refined;
  PackedExperts experts;
};

// A reader that may get a quantized operator.
struct Match {
  StoredWeight* stored = nullptr;
  const Reader* reader = nullptr;
};

class Rewriter {
 public:
  Rewriter(const AnalysedModel& analysed, Balancer& balancer, RewriteContext& context)
      : original_(analysed.model),
        usage_(analysed.usage),
        model_(analysed.model),
        editor_(model_),
        prologue_(editor_.start_of(model_.graph)),
        balancer_(balancer),
        context_(context) {}

  // These two come before store().
  void hand_over(const Weight& first, const Weight& second, const Scheme& scheme, std::span<const ProductFold> folds) {
    const DepthVector factors = balancer_.balance(second, scheme).factors;
    if (!factors) return;
    Weight& changed = changed_weights_[&first] = first;
    changed.tensor = balancer_.with_channels_divided(first, factors);
    for (const Reader& reader : second.readers) folded_.insert(reader.node);
    for (const ProductFold& fold : folds) {
      if (fold.bias) divide(*fold.bias, factors);
      rescaled_.push_back(fold.product->output());
    }
  }

  // The first weight stands for all.
  void join(const std::vector<const Weight*>& weights, const std::vector<Scheme>& schemes) {
    if (std::ranges::any_of(weights, [&](const Weight* weight) { return changed_weights_.contains(weight); })) return;
    Weight& joined = changed_weights_[weights.front()] = *weights.front();
    std::vector<TensorPtr> matrices;
    Refined& refined = joined_refinements_[weights.front()];
    for (std::int64_t first = 0; const Weight* weight : weights) {
      if (schemes[matrices.size()].refined > 0) refined = {first, weight->channel_count()};
      first += weight->channel_count();
      matrices.push_back(weight->tensor);
      if (weight != weights.front()) absorbed_.insert(weight);
      for (std::size_t index = 0; index < weight->readers.size(); ++index) {
        JoinedProducts& products = joined_products_[joined.readers[index].node];
        products.nodes.push_back(weight->readers[index].node);
        products.widths.push_back(weight->channel_count());
      }
    }
    joined.tensor = balancer_.joined(matrices, joined.channels.axis);
    if (joined.channels.axis == Axis::kRows) joined.channels.rows = joined.tensor->dims.front();
    for (Reader& reader : joined.readers) reader.channels = joined.channels;
  }

  void store(const Weight& planned, const Scheme& scheme) {
    if (absorbed_.contains(&planned)) return;
    const auto changed = changed_weights_.find(&planned);
    const Weight& weight = changed != changed_weights_.end() ? changed->second : planned;
    if (scheme.storage == Scheme::Storage::kFloat || scheme.is_static) return;
    if (scheme.storage == Scheme::Storage::kHalf) {
      if (!context_.settings.computes_in_half() && weight.tensor->type == ElementType::kFloat) store_as_half(weight);
      return;
    }
    const Balance balance = balancer_.balance(planned, scheme);
    const auto joined_refinement = joined_refinements_.find(&planned);
    const Refined refined = joined_refinement != joined_refinements_.end()
                                ? joined_refinement->second
                                : Refined{0, std::min(scheme.refined, weight.channel_count())};
    const CodecRequest request{weight, scheme, balance, prologue_for(weight), shared_, context_, refined};

    StoredWeight& stored = stored_.emplace_back(StoredWeight{&weight});
    if (scheme.is_eight_bit()) {
      auto codec = std::make_unique<EightBitCodec>(request);
      stored.eight_bit = codec.get();
      stored.codec = std::move(codec);
    } else if (traits(context_.settings.target).is_standard() && !scheme.weight_only) {
      stored.codec = make_standard_block_codec(request);
    } else {
      stored.codec = make_block_codec(request);
      if (scheme.is_blocks() && !scheme.weight_only && weight.reader(Role::kExperts) != nullptr)
        stored.experts = pack_experts(request);
    }
    stored.factors = balance.factors;
    stored.refined = refined;
    if (balance.factors) stored.inverse_factors = inverse_of(balance.factors, weight);

    const bool looks_up_codes = !unpacks_table(weight, scheme);
    for (const Reader& reader : weight.readers) {
      const bool has_operator =
          reader.role == Role::kLookup ? looks_up_codes : !scheme.weight_only && reader.role < Role::kLinear;
      if (has_operator && reader.channels == weight.channels)
        matches_[{reader.node, reader.input}] = {&stored, &reader};
      if (const auto joined = joined_products_.find(reader.node); joined != joined_products_.end()) {
        for (const Node* node : joined->second.nodes) matches_[{node, 1}] = {&stored, &reader};
      }
    }
  }

  ModelGraph finish() && {
    if (context_.settings.calibrated || context_.settings.optimize) fold_into_norms();
    rewrite(original_.graph);
    for (StoredWeight& stored : stored_) {
      if (stored.weight->readers.empty() || !joined_products_.contains(stored.weight->readers.front().node))
        define_unpacked(stored);
    }
    for (const ValueId value : rescaled_) rename(value);
    editor_.finish();

    bool needs_domain = false;
    for_each_node(model_.graph,
                  [&](const Node& node) { needs_domain = needs_domain || node.domain == kMicrosoftDomain; });
    if (needs_domain) model_.import_domain(kMicrosoftDomain, 1);
    return std::move(model_);
  }

 private:
  Builder prologue_for(const Weight& weight) { return {editor_, prologue_, model_.values.name(weight.value)}; }

  // In the modes for WebGPU, a small 8-bit table unpacks at load. Its lookup is then one dispatch in every client. So
  // does a stack of matrices in blocks, which take longer to decode than to multiply by.
  bool unpacks_table(const Weight& weight, const Scheme& scheme) const {
    if (!scheme.is_eight_bit()) return scheme.weight_only && weight.tensor->rank() > 2;
    return (!context_.settings.is_eight_bit() || context_.settings.q8_blocks) &&
           weight.tensor->elements() <= kMostUnpackedTableElements;
  }

  void store_as_half(const Weight& weight) {
    const Extremes extremes = context_.probe.facts(*weight.tensor).extremes;
    if (!suits_half(extremes.largest_finite) || extremes.has_nan || extremes.has_infinity) {
      context_.kept_reasons[weight.tensor->bytes.get()] = "its values do not fit float16";
      return;
    }
    Builder builder = prologue_for(weight);
    const ValueId halves = builder.constant("fp16", context_.encoders.half(weight.tensor, {}));
    builder.finish(builder.cast(halves, ElementType::kHalf, ElementType::kFloat), weight.value);
  }

  ValueId inverse_of(const DepthVector& factors, const Weight& weight) {
    ValueId& value = inverses_[factors];
    if (value == kAbsent) {
      std::vector<float> inverse = *factors;
      for (float& factor : inverse) factor = 1 / factor;
      value = prologue_for(weight).constant("balance", make_floats({std::ssize(inverse)}, inverse));
    }
    return value;
  }

  // The factors of a product that gets an operator and reads `use` as it is; else null.
  DepthVector factors_at(const Use& use) const {
    const auto match = matches_.find({use.node, 1});
    const bool fits = use.input == 0 && match != matches_.end() && match->second.reader->role == Role::kProduct &&
                      use.node->int_or("transA", 0) == 0;
    return fits ? match->second.stored->factors : nullptr;
  }

  // In the order of the graph, so that invented names do not depend on addresses.
  void fold_into_norms() {
    std::unordered_set<ValueId> tried;
    for_each_node(original_.graph, [&](const Node& node) {
      const DepthVector factors = factors_at({&node, 0});
      if (!factors || folded_.contains(&node) || !tried.insert(node.input(0)).second) return;
      const auto fold = find_fold(usage_, node.input(0), std::ssize(*factors),
                                  [&](const Use& use) { return factors_at(use) == factors; });
      if (!fold || std::ranges::any_of(fold->constants, [&](const Use& use) { return is_pinned(use); })) return;
      folded_.insert(fold->products.begin(), fold->products.end());
      for (const Use& use : fold->constants) divide(use, factors);
    });
  }

  // `verify` takes a product's result for the float model's if it has the same name.
  void rename(ValueId value) {
    const ValueId renamed = editor_.new_value(model_.values.name(value) + "_balanced");
    editor_.set_output(*editor_.producer(value), 0, renamed);
    editor_.redirect(value, renamed);
  }

  bool is_pinned(const Use& use) const {
    return context_.pinned.contains(usage_.constant(use.node->input(use.input))->bytes.get());
  }

  void divide(const Use& use, const DepthVector& factors) {
    editor_.set_input(*copy_of(*use.node), use.input, divided(use.node->input(use.input), factors));
  }

  ValueId divided(ValueId constant, const DepthVector& factors) {
    const TensorPtr& tensor = usage_.constant(constant);
    ValueId& value = quotients_[{tensor, factors}];
    if (value == kAbsent) {
      std::vector<float> values = read_floats(*tensor);
      std::ranges::transform(values, *factors, values.begin(), std::divides<>());
      value = Builder(editor_, prologue_, model_.values.name(constant))
                  .constant("balanced", make_floats(tensor->dims, values));
    }
    return value;
  }

  void define_unpacked(StoredWeight& stored) {
    const Weight& weight = *stored.weight;
    Builder builder = prologue_for(weight);
    ValueId values = stored.codec->unpack();
    if (stored.inverse_factors != kAbsent) {
      const bool depth_is_last = weight.channels.axis == Axis::kRows;
      values =
          builder.op("Mul", {values, depth_is_last ? stored.inverse_factors
                                                   : builder.reshape(stored.inverse_factors, {weight.depth(), 1})});
    }
    builder.finish(builder.cast(values, ElementType::kFloat, weight.tensor->type), weight.value);
  }

  // Analysis refers to the nodes of the original model.
  const Node* copy_of(const Node& node) const {
    const auto output = std::ranges::find_if(node.outputs, [](ValueId value) { return value != kAbsent; });
    return output == node.outputs.end() ? nullptr : editor_.producer(*output);
  }

  void rewrite(const Graph& original) {
    Activations activations;
    for (const Node& node : original.nodes) {
      for_each_subgraph(node, [&](const Graph& subgraph) { rewrite(subgraph); });
      const auto first = matches_.lower_bound({&node, 0});
      if (first == matches_.end() || first->first.first != &node) continue;
      const Node* copy = copy_of(node);
      if (copy == nullptr || copy->op_type != node.op_type) continue;  // A joined product may have replaced it.
      Builder builder(editor_, *copy);
      if (replace(builder, activations, node, first->second) && !Editor::is_erased(*copy)) editor_.erase(*copy);
    }
  }

  bool replace(Builder& builder, Activations& activations, const Node& node, const Match& match) {
    const auto& [stored, reader] = match;
    if (const auto joined = joined_products_.find(reader->node); joined != joined_products_.end()) {
      replace_joined(builder, multiply(builder, activations, node, *stored, reader->type), joined->second,
                     stored->refined);
      return true;
    }
    if (reader->role == Role::kProduct) {
      builder.finish(product(builder, activations, node, *stored, reader->type), node.output(), node.name);
      return true;
    }
    if (reader->role == Role::kLookup) {
      ValueId rows = stored->codec->look_up(builder, node.input(1));
      if (stored->inverse_factors != kAbsent) rows = builder.op("Mul", {rows, stored->inverse_factors});
      builder.finish(builder.cast(rows, ElementType::kFloat, reader->type), node.output(), node.name);
      return true;
    }

    if (reader->role == Role::kExperts) {
      const auto second = matches_.find({&node, kSecondExperts});
      return reader->input == kFirstExperts && second != matches_.end() &&
             rewrite_experts(builder, node, stored->experts, second->second.stored->experts);
    }

    // The other operators exist only for 8 bits, and have no place for factors.
    if (stored->eight_bit == nullptr || stored->inverse_factors != kAbsent) return false;
    if (reader->role == Role::kConv) return stored->eight_bit->rewrite_conv(builder, activations, node, reader->type);
    if (reader->role == Role::kAttention)
      return stored->eight_bit->rewrite_attention(builder, activations, node, reader->type);
    const auto recurrence = matches_.find({&node, 2});
    return reader->input == 1 && reader->type == ElementType::kFloat && recurrence != matches_.end() &&
           recurrence->second.stored->eight_bit != nullptr &&
           EightBitCodec::rewrite_lstm(builder, node, *stored->eight_bit, *recurrence->second.stored->eight_bit);
  }

  void replace_joined(Builder& builder, const Codec::Result& whole, const JoinedProducts& products,
                      const Refined& refined) {
    std::vector<ValueId> outputs;
    for (const Node* node : products.nodes) {
      editor_.erase(*copy_of(*node));
      outputs.push_back(node->output());
    }
    split_joined(builder, whole.value, products.widths, refined, outputs);
  }

  Codec::Result multiply(Builder& builder, Activations& activations, const Node& node, StoredWeight& stored,
                         ElementType type) const {
    const ValueId left = node.int_or("transA", 0) != 0 ? builder.transpose(node.input(0)) : node.input(0);
    return stored.codec->multiply(builder, activations,
                                  {left, type, folded_.contains(&node) ? kAbsent : stored.inverse_factors});
  }

  // MatMul(x, W) or Gemm(x, W, c) -> alpha * multiply(x) + beta * c. The codec has taken care of transB. The bias stays
  // in an Add of its own, since WebGPU's MatMulNBits takes none.
  ValueId product(Builder& builder, Activations& activations, const Node& node, StoredWeight& stored,
                  ElementType type) const {
    const auto times = [&](ValueId value, ElementType value_type, std::string_view name) {
      const float factor = node.float_or(name, 1);
      if (factor == 1) return value;
      return builder.op(
          "Mul", {value, builder.cast(builder.constant(name, make_scalar(factor)), ElementType::kFloat, value_type)});
    };
    Codec::Result result = multiply(builder, activations, node, stored, type);
    result.value = add_refinements(builder, result.value, stored.weight->channel_count(), stored.refined.count);
    const ValueId scaled = builder.cast(times(result.value, result.type, "alpha"), result.type, type);
    if (node.input(2) == kAbsent || node.float_or("beta", 1) == 0) return scaled;
    return builder.op("Add", {scaled, times(node.input(2), type, "beta")});
  }

  const ModelGraph& original_;
  const Usage& usage_;
  ModelGraph model_;
  Editor editor_;
  Editor::Place prologue_;
  Balancer& balancer_;
  RewriteContext& context_;
  SharedConstants shared_;
  std::unordered_map<const Weight*, Weight> changed_weights_;  // With views for tensors.
  std::vector<ValueId> rescaled_;                              // The results of products that have taken over factors.
  std::unordered_set<const Weight*> absorbed_;                 // Into the first of their group.
  std::unordered_map<const Node*, JoinedProducts> joined_products_;  // By the product of the first weight.
  std::unordered_map<const Weight*, Refined> joined_refinements_;    // By the first weight.
  std::deque<StoredWeight> stored_;
  std::map<std::pair<const Node*, std::size_t>, Match> matches_;
  std::unordered_map<DepthVector, ValueId> inverses_;
  // Products whose inputs arrive balanced, and the gains and biases that see to it.
  std::unordered_set<const Node*> folded_;
  std::map<std::pair<TensorPtr, DepthVector>, ValueId> quotients_;
};

}  // namespace

ModelGraph rewrite_weights(const AnalysedModel& analysed, const Plan& plan, Balancer& balancer,
                           RewriteContext& context) {
  context.needs_float32 = &analysed.hazards.needs_float32;
  Rewriter rewriter(analysed, balancer, context);
  if (context.settings.optimize) {
    for (const auto& [first, second, folds] : find_handovers(analysed, plan))
      rewriter.hand_over(analysed.weights[first], analysed.weights[second], plan.decisions[second].scheme, folds);
  }
  // WebGPU itself joins the products behind a norm, and takes the norm in too. The other modes may run on a CPU.
  const bool is_for_gpu = traits(context.settings.target).fuses_cache && context.settings.computes_in_half();
  if (context.settings.optimize && !is_for_gpu) {
    for (const std::vector<std::size_t>& group : find_joinable(analysed, plan, balancer)) {
      std::vector<const Weight*> weights(group.size());
      std::ranges::transform(group, weights.begin(), [&](std::size_t index) { return &analysed.weights[index]; });
      std::vector<Scheme> schemes(group.size());
      std::ranges::transform(group, schemes.begin(), [&](std::size_t index) { return plan.decisions[index].scheme; });
      rewriter.join(weights, schemes);
    }
  }
  for (std::size_t index = 0; index < plan.decisions.size(); ++index) {
    const Weight& weight = analysed.weights[index];
    const Decision& decision = plan.decisions[index];
    if (!decision.reason.empty()) context.kept_reasons[weight.tensor->bytes.get()] = decision.reason;
    rewriter.store(weight, decision.scheme);
  }
  return std::move(rewriter).finish();
}

}  // namespace onnxq
