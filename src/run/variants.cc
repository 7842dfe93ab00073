#include "run/variants.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "base/error.h"
#include "compat/rewrite.h"
#include "formats/onnx/layout.h"
#include "kernels/simd.h"
#include "lower/attention_guards.h"
#include "lower/block_guards.h"
#include "lower/cache_guards.h"
#include "lower/grouped_attention_guards.h"
#include "lower/half/convert.h"
#include "lower/half_cache.h"
#include "lower/lookup_guards.h"
#include "lower/newer_opset.h"
#include "lower/node_names.h"
#include "lower/optimize.h"
#include "lower/packed_attention.h"
#include "lower/tied_tables.h"
#include "lower/turned_weights.h"
#include "options/target.h"
#include "passes/bfloat16_weights.h"
#include "passes/dead_code.h"
#include "passes/inline_functions.h"
#include "passes/normalise.h"
#include "quantize/balance.h"
#include "quantize/plan.h"
#include "quantize/rewrite.h"
#include "quantize/static/rewrite.h"
#include "run/findings.h"

namespace onnxq {
namespace {

bool share_graph(const Settings& a, const Settings& b) {
  return a.compat == b.compat && a.optimize == b.optimize &&
         traits(a.target).is_standard() == traits(b.target).is_standard() &&
         (!a.optimize || (a.target == b.target && a.op_block_list == b.op_block_list));
}

bool searches_blocks(const Settings& settings) {
  return !settings.is_eight_bit() && settings.mode != Mode::kFp16 && settings.method == Method::kSearch;
}

bool gains_from_rehearsal(const Settings& settings) {
  const bool may_balance =
      settings.is_eight_bit() || searches_blocks(settings) || !settings.overrides.empty() || !settings.replayed.empty();
  return may_balance && !settings.compat && !settings.calibrated;
}

// The variants of one model that start from the same graph.
class Pipeline {
 public:
  Pipeline(ModelGraph model, const Statistics& statistics, std::span<const VariantRequest> requests,
           std::uint64_t max_file_size, Workers& workers, FromCheckpoint* origin)
      : requests_(requests),
        max_file_size_(max_file_size),
        workers_(workers),
        origin_(origin),
        analysed_(prepare(std::move(model), statistics)),
        observed_(statistics.magnitudes(analysed_.model.values)),
        balancer_(analysed_, requests.front().settings.optimize),
        built_(requests.size()) {}

  std::vector<BuiltVariant> run(Sink* sink) && {
    if (std::ranges::any_of(requests_, gains_from_rehearsal, &VariantRequest::settings))
      analysed_.rehearsal.run(analysed_.model, analysed_.usage, analysed_.weights, workers_);
    // Plans and balances read the magnitudes of the other weights, which is best done by all workers.
    if (std::ranges::any_of(requests_, searches_blocks, &VariantRequest::settings)) {
      workers_.for_each(analysed_.weights.size(), [&](std::size_t index, unsigned) {
        const Weight& weight = analysed_.weights[index];
        if (weight.reader(Role::kProduct) != nullptr) analysed_.rehearsal.magnitudes_of(weight);
      });
    }
    // Plans are made on samples of the values. The rare weight that belies its sample shows in encoding, and costs a
    // second round.
    while (true) {
      const std::vector<Plan> plans = plan();
      Encoders encoders;
      std::vector<std::unique_ptr<Layout>> layouts(requests_.size());
      workers_.for_each(requests_.size(), [&](std::size_t index, unsigned) {
        layouts[index] = rewrite_and_lay_out(requests_[index], plans[index], encoders, built_[index]);
      });
      if (sink == nullptr) return std::move(built_);

      // From here on every offset is fixed.
      std::vector<Placement> placements;
      if (origin_ != nullptr) placements.swap(origin_->float_placements);
      for (auto& layout : layouts) std::exchange(layout, nullptr)->stage(*sink, placements);
      const std::vector<UnsuitedTensor> unsuited = write_tensors(placements, workers_);
      if (unsuited.empty()) return std::move(built_);
      for (const UnsuitedTensor& found : unsuited) learn(found);
    }
  }

 private:
  AnalysedModel prepare(ModelGraph model, Statistics statistics) {
    const Settings& settings = requests_.front().settings;
    if (!settings.compat && traits(settings.target).fuses_cache) unguard_grouped_attention(model);
    if (!settings.compat) widened_ = widen_bfloat16_weights(model);
    if (!settings.compat && traits(settings.target).is_standard()) move_to_opset_with_blocks(model);
    model = normalise(std::move(model), settings.compat, workers_);
    Lineage lineage{.first_invented = static_cast<ValueId>(model.values.size())};
    if (settings.optimize) {
      Optimization optimization = optimize(model, settings.target, settings.op_block_list);
      for (const auto& [weight, order] : optimization.reordered)
        statistics.reorder_inputs(model.values.name(weight), order);
      fusions_ = std::move(optimization.fusions);
      lineage.merged = std::move(optimization.merged);
    }
    return AnalysedModel(std::move(model), std::move(statistics), std::move(lineage));
  }

  std::vector<Plan> plan() {
    std::vector<Plan> plans(requests_.size());
    workers_.for_each(plans.size(), [&](std::size_t index, unsigned) {
      plans[index] = make_plan(analysed_, requests_[index].settings, probe_);
    });
    // Balancing may read the weights, so it is spread over the workers here and not left to the first rewrite.
    workers_.for_each(analysed_.weights.size(), [&](std::size_t weight, unsigned) {
      for (const Plan& plan : plans) {
        if (!plan.decisions.empty()) balancer_.balance(analysed_.weights[weight], plan.decisions[weight].scheme);
      }
    });
    return plans;
  }

  ModelGraph rewrite(const Plan& plan, RewriteContext& context, bool& has_half_cache) {
    ModelGraph model = context.settings.compat ? analysed_.model : rewrite_weights(analysed_, plan, balancer_, context);
    if (context.settings.compat && context.settings.mode != Mode::kFp16) rewrite_compat(model, context);
    if (context.settings.static_settings) rewrite_static(model, analysed_, plan, context);
    if (context.settings.optimize && traits(context.settings.target).fuses_cache &&
        !context.settings.computes_in_half())
      pack_grouped_attention(model);
    remove_dead_code(model);
    if (context.settings.computes_in_half()) {
      inline_functions(model, Inline::kAll);
      if (!context.settings.compat) share_tied_tables(model);
      convert_to_half(model, context);
      remove_dead_code(model);
      guard_block_products(model);
      has_half_cache = !context.settings.compat && traits(context.settings.target).fuses_cache && narrow_cache(model);
    }
    if (origin_ != nullptr) turn_weights(model, context.encoders);
    // Without blocks, the 8-bit modes are not for WebGPU, which has none of their operators.
    if (!context.settings.compat && (!context.settings.is_eight_bit() || context.settings.q8_blocks)) {
      if (traits(context.settings.target).has_tjs4_webgpu()) guard_long_attention(model);
      if (traits(context.settings.target).has_tjs3_webgpu()) guard_lookups(model);
      guard_attention_caches(model);
      if (traits(context.settings.target).fuses_cache) guard_grouped_attention(model);
    }
    if (!context.settings.compat) name_gathers_and_slices(model);
    return model;
  }

  std::unique_ptr<Layout> rewrite_and_lay_out(const VariantRequest& request, const Plan& plan, Encoders& encoders,
                                              BuiltVariant& built) {
    RewriteContext context{.settings = request.settings,
                           .encoders = encoders,
                           .probe = probe_,
                           .observed = observed_,
                           .pinned = plan.pinned,
                           .warnings = plan.warnings};
    bool has_half_cache = false;
    ModelGraph model = rewrite(plan, context, has_half_cache);
    std::vector<KeptWeight> kept = find_kept_weights(model, context);
    narrow_bfloat16_weights(model, widened_);
    auto layout = std::make_unique<Layout>(model, request.path.filename().string(), max_file_size_, request.storage);

    built = {.report = {.mode = request.settings.mode,
                        .path = request.path,
                        .data_files = layout->data_files(request.path.parent_path()),
                        .bytes = layout->total_bytes(),
                        .kept = std::move(kept),
                        .warnings = context.warnings,
                        .has_half_cache = has_half_cache,
                        .has_quantized_products = has_quantized_products(model)},
             .overrides_matched = plan.overrides_matched,
             .float_nodes = count_nodes(analysed_.model),
             .fusions = fusions_};
    VariantReport& report = built.report;
    std::ranges::move(target_warnings(model, request.settings, !report.data_files.empty()),
                      std::back_inserter(report.warnings));
    if (mostly_unpacks(analysed_, plan)) {
      report.warnings.emplace_back("most weights unpack to float at load: the download is smaller, the memory is not");
    }
    for (std::size_t index = 0; index < plan.decisions.size(); ++index) {
      built.plan.push_back(
          {analysed_.model.values.name(analysed_.weights[index].value), scheme_text(plan.decisions[index].scheme)});
    }
    return layout;
  }

  void learn(const UnsuitedTensor& found) {
    if (probe_.learn(found)) return;
    std::string name = found.source->name;
    for_each_tensor(analysed_.model, [&](const std::string& value_name, const Tensor& tensor) {
      if (tensor.bytes == found.source->bytes) name = value_name;
    });
    if (found.extremes.has_nan || found.extremes.has_infinity) fail_not_finite(name, found.extremes);
    fail_input(
        formatted("weight {} reaches {}, which does not suit float16", quote(name), found.extremes.largest_finite),
        "leave that weight as it is with --keep");
  }

  std::span<const VariantRequest> requests_;
  std::uint64_t max_file_size_;
  Workers& workers_;
  FromCheckpoint* origin_;
  // These two come before `analysed_`, whose making fills them.
  std::vector<Fusion> fusions_;
  WidenedWeights widened_;
  AnalysedModel analysed_;
  std::vector<float> observed_;
  Probe probe_;
  Balancer balancer_;
  std::vector<BuiltVariant> built_;
};

}  // namespace

std::vector<BuiltVariant> build_variants(LoadedModel input, const Calibration* calibration,
                                         std::span<const VariantRequest> requests, std::uint64_t max_file_size,
                                         Sink* sink, Workers& workers, FromCheckpoint* origin) {
  simd_target();  // Refuses a bad ONNXQ_SIMD even if no kernel would run.
  const auto print = [&] { return origin != nullptr ? origin->fingerprint : fingerprint(input, workers); };
  const Statistics statistics = calibration != nullptr ? calibration->statistics(print(), input.path()) : Statistics();
  std::vector<BuiltVariant> built;
  try {
    // Only a config or a recipe can make variants start from different graphs, so this is nearly always one round.
    while (!requests.empty()) {
      const auto differs = [&](const VariantRequest& request) {
        return !share_graph(request.settings, requests.front().settings);
      };
      const auto alike =
          requests.first(static_cast<std::size_t>(std::ranges::find_if(requests, differs) - requests.begin()));
      requests = requests.subspan(alike.size());
      ModelGraph model = requests.empty() ? std::exchange(input.model, {}) : input.model;
      std::ranges::move(Pipeline(std::move(model), statistics, alike, max_file_size, workers, origin).run(sink),
                        std::back_inserter(built));
    }
  } catch (const Error& error) {
    rethrow_about(input.path(), error);
  }
  for (const auto& file : input.files) file->check_unchanged();
  if (calibration != nullptr) calibration->file().check_unchanged();
  return built;
}

}  // namespace onnxq
