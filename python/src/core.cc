// onnxq._core: what the package calls in C++. python/onnxq/_core.pyi describes each function.
#include <nanobind/nanobind.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/choices.h"
#include "binding.h"
#include "calibrator.h"
#include "command_line.h"
#include "compat/steps.h"
#include "onnxq/onnxq.h"
#include "options/modes.h"
#include "options/options.h"
#include "options/words.h"
#include "run/single_model.h"

namespace onnxq {
namespace {

int run_main(nb::handle argv, nb::handle calibrator) {
  const std::vector<std::string> arguments = system_texts(argv);
  return without_gil([&](Signals& signals) {
    PythonCalibrator host(calibrator, signals);
    return run_command_line(arguments, [&] { return signals.raised(); }, &host);
  });
}

nb::tuple run_building(nb::handle argv, nb::handle calibrator, nb::handle base_model,
                       const std::string& tokenizer_json) {
  const std::vector<std::string> arguments = system_texts(argv);
  const std::string name = system_text(base_model);
  FileTexts files;
  if (!tokenizer_json.empty()) files["tokenizer.json"] = tokenizer_json;
  const BuildOutcome outcome = without_gil([&](Signals& signals) {
    PythonCalibrator host(calibrator, signals);
    return run_build(arguments, name, files, [&] { return signals.raised(); }, host);
  });
  return nb::make_tuple(outcome.status, python_text(outcome.objection));
}

nb::list run_single_model(SingleModelOptions options) {
  const std::vector<std::string> warnings = without_gil([&](Signals& signals) {
    options.observer = [&](std::uint64_t, std::uint64_t) { return !signals.raised(); };
    return quantize_single_model(options);
  });
  return python_texts(warnings);
}

// The graph is not optimised, since callers choose its nodes by their names.
Settings eight_bit_settings(bool per_channel, bool reduce_range, bool is_signed, NodeChoice nodes) {
  return {.target = Target::kOrt,
          .per_channel = per_channel,
          .reduce_range = reduce_range,
          .weight_type = is_signed ? WeightType::kQInt8 : WeightType::kQUInt8,
          .nodes = std::move(nodes),
          .optimize = false};
}

nb::list run_quantize_dynamic(nb::handle input, nb::handle output, bool per_channel, bool reduce_range, bool is_signed,
                              std::set<std::string> op_types, std::set<std::string> names,
                              std::set<std::string> excluded_names, bool in_subgraphs, bool external_data) {
  Settings settings =
      eight_bit_settings(per_channel, reduce_range, is_signed,
                         {std::move(op_types), std::move(names), std::move(excluded_names), in_subgraphs});
  settings.compat = true;
  settings.method = Method::kRtn;
  return run_single_model({system_text(input), system_text(output), {}, std::move(settings), external_data, {}});
}

nb::list run_quantize_static(nb::handle input, nb::handle output, nb::handle calibration, bool per_channel,
                             bool reduce_range, bool is_signed, std::set<std::string> op_types,
                             std::set<std::string> names, std::set<std::string> excluded_names, std::string_view ranges,
                             double percentile, bool signed_activations, bool symmetric_activations,
                             bool external_data) {
  Settings settings = eight_bit_settings(per_channel, reduce_range, is_signed,
                                         {std::move(op_types), std::move(names), std::move(excluded_names)});
  settings.calibrated = true;
  settings.static_settings = {static_cast<Ranges>(find_choice(ranges, kRangesNames).value()), percentile,
                              signed_activations, symmetric_activations, true};
  return run_single_model(
      {system_text(input), system_text(output), system_text(calibration), std::move(settings), external_data, {}});
}

nb::list run_quantize_blocks(nb::handle input, nb::handle output, std::string_view mode, bool compat, bool is_standard,
                             int block_size, bool is_symmetric, int accuracy_level, int quant_type,
                             std::set<std::string> op_types, std::set<std::string> excluded_names) {
  Settings settings = {.mode = static_cast<Mode>(find_choice(mode, mode_names()).value()),
                       .compat = compat,
                       .target = is_standard ? Target::kOnnx : Target::kOrt,
                       .method = compat ? Method::kRtn : Method::kSearch,
                       .block_size = block_size,
                       .is_symmetric = is_symmetric,
                       .accuracy_level = accuracy_level == 0 ? std::nullopt : std::optional(accuracy_level),
                       .quant_type = quant_type,
                       .nodes = {std::move(op_types), {}, std::move(excluded_names)},
                       .optimize = false,
                       .refine = false};
  settings.q8_blocks = settings.is_eight_bit();
  return run_single_model({system_text(input), system_text(output), {}, std::move(settings), true, {}});
}

nb::list run_convert_to_half(nb::handle input, nb::handle output, const std::set<std::string>& op_types,
                             std::set<std::string> names) {
  Settings settings = {.mode = Mode::kFp16,
                       .target = Target::kOrt,
                       .op_block_list = {op_types.begin(), op_types.end()},
                       .nodes = {{}, {}, std::move(names)},
                       .optimize = false};
  return run_single_model({system_text(input), system_text(output), {}, std::move(settings), true, {}});
}

void run_copy_model(nb::handle input, nb::handle output, bool external_data, const std::set<std::string>& half_ports) {
  SingleModelOptions options = {system_text(input), system_text(output), {}, {}, external_data, {}};
  without_gil([&](Signals& signals) {
    options.observer = [&](std::uint64_t, std::uint64_t) { return !signals.raised(); };
    copy_single_model(options, half_ports);
    return true;
  });
}

std::uint64_t run_parse_size(nb::handle name, nb::handle size) {
  const std::string flag = system_text(name);
  const std::string word = system_text(size);
  return without_gil([&](Signals&) { return parse_size(flag, word); });
}

}  // namespace
}  // namespace onnxq

NB_MODULE(_core, module) {
  module.def("main", onnxq::run_main);
  onnxq::bind_verbs(module);
  using namespace nanobind::literals;
  module.def("build", onnxq::run_building, "argv"_a, "calibrator"_a, nanobind::kw_only(), "base_model"_a,
             "tokenizer_json"_a);
  module.def("quantize_dynamic", onnxq::run_quantize_dynamic, "input"_a, "output"_a, nanobind::kw_only(),
             "per_channel"_a, "reduce_range"_a, "is_signed"_a, "op_types"_a, "names"_a, "excluded_names"_a,
             "in_subgraphs"_a, "external_data"_a);
  module.def("quantize_static", onnxq::run_quantize_static, "input"_a, "output"_a, "calibration"_a, nanobind::kw_only(),
             "per_channel"_a, "reduce_range"_a, "is_signed"_a, "op_types"_a, "names"_a, "excluded_names"_a, "ranges"_a,
             "percentile"_a, "signed_activations"_a, "symmetric_activations"_a, "external_data"_a);
  module.def("quantize_blocks", onnxq::run_quantize_blocks, "input"_a, "output"_a, nanobind::kw_only(), "mode"_a,
             "compat"_a, "is_standard"_a, "block_size"_a, "is_symmetric"_a, "accuracy_level"_a, "quant_type"_a,
             "op_types"_a, "excluded_names"_a);
  module.def("convert_to_half", onnxq::run_convert_to_half, "input"_a, "output"_a, nanobind::kw_only(),
             "blocked_op_types"_a, "blocked_names"_a);
  module.def("copy_model", onnxq::run_copy_model, "input"_a, "output"_a, nanobind::kw_only(), "external_data"_a,
             "half_ports"_a);
  module.attr("COMPUTED_MATMUL") = onnxq::python_text(onnxq::compat::kComputedMatMul);
  module.def("parse_size", onnxq::run_parse_size);
  onnxq::bind_measure(module);
  onnxq::bind_repository(module);
  module.def("version", onnxq::version);
}
