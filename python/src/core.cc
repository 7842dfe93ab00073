// onnxq._core: what the package calls in C++. python/onnxq/_core.pyi describes each function.
#include <nanobind/nanobind.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <chrono>
#include <exception>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "arguments.h"
#include "base/choices.h"
#include "command_line.h"
#include "onnxq/onnxq.h"
#include "options/options.h"
#include "run/single_model.h"

namespace onnxq {
namespace {

namespace nb = nanobind;

// A str, bytes or path as the system spells it, which need not be UTF-8.
std::string system_text(nb::handle text) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(text.ptr(), static_cast<void*>(&encoded)) == 0) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> system_texts(nb::handle texts) {
  std::vector<std::string> result;
  for (const nb::handle text : texts) result.push_back(system_text(text));
  return result;
}

nb::object python_text(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "surrogateescape");
}

// Lets Python's signal handlers run while the GIL is released, and keeps what they raise.
class Signals {
 public:
  // For the thread that released the GIL.
  bool raised() {
    if (raised_ || Clock::now() < next_look_) return raised_ != nullptr;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
    next_look_ = Clock::now() + kInterval;
    return raised_ != nullptr;
  }

  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread takes 5 ms.
  static constexpr std::chrono::milliseconds kInterval{50};

  Clock::time_point next_look_;
  std::exception_ptr raised_;
};

// Calls `work(signals)` without the GIL. What a signal handler raised meanwhile wins over its result and its error.
template <typename Work>
auto without_gil(const Work& work) {
  Signals signals;
  try {
    const nb::gil_scoped_release released;
    auto result = work(signals);
    signals.rethrow();
    return result;
  } catch (const Error& error) {
    signals.rethrow();
    const nb::object type = nb::module_::import_("onnxq.errors").attr("Error");
    PyErr_SetObject(type.ptr(), type(python_text(error.what()), python_text(error.hint())).ptr());
    throw nb::python_error();
  }
}

int run_main(nb::handle argv) {
  const std::vector<std::string> arguments = system_texts(argv);
  return without_gil([&](Signals& signals) { return run_command_line(arguments, [&] { return signals.raised(); }); });
}

// Going through the command line's parser leaves each option declared, and checked, in one place.
nb::object run_quantize(nb::handle flags) {
  std::vector<std::string> arguments = system_texts(flags);
  arguments.insert(arguments.begin(), "quantize");
  return python_text(without_gil([&](Signals& signals) {
    QuantizeOptions options = std::get<QuantizeCommand>(parse_arguments(arguments)).options;
    options.progress = [&](const Progress&) { return !signals.raised(); };
    return to_json(quantize(options));
  }));
}

nb::object run_inspect(nb::handle model) {
  const std::string path = system_text(model);
  return python_text(without_gil([&](Signals&) { return to_json(inspect(path)); }));
}

nb::list run_single_model(SingleModelOptions options) {
  const std::vector<std::string> warnings = without_gil([&](Signals& signals) {
    options.observer = [&](std::uint64_t, std::uint64_t) { return !signals.raised(); };
    return quantize_single_model(options);
  });
  nb::list result;
  for (const std::string& warning : warnings) result.append(python_text(warning));
  return result;
}

Settings eight_bit_settings(bool per_channel, bool reduce_range, bool is_signed, NodeChoice nodes) {
  return {.target = Target::kOrt,
          .per_channel = per_channel,
          .reduce_range = reduce_range,
          .weight_type = is_signed ? WeightType::kQInt8 : WeightType::kQUInt8,
          .nodes = std::move(nodes)};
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

nb::object run_instrument(nb::handle input, nb::handle output, bool only_static) {
  const std::string from = system_text(input);
  const std::string to = system_text(output);
  return python_text(without_gil([&](Signals& signals) {
    return write_instrumented_model(from, to, only_static,
                                    [&](std::uint64_t, std::uint64_t) { return !signals.raised(); });
  }));
}

}  // namespace
}  // namespace onnxq

NB_MODULE(_core, module) {
  module.def("main", onnxq::run_main);
  module.def("quantize", onnxq::run_quantize);
  module.def("inspect", onnxq::run_inspect);
  using namespace nanobind::literals;
  module.def("quantize_dynamic", onnxq::run_quantize_dynamic, "input"_a, "output"_a, nanobind::kw_only(),
             "per_channel"_a, "reduce_range"_a, "is_signed"_a, "op_types"_a, "names"_a, "excluded_names"_a,
             "in_subgraphs"_a, "external_data"_a);
  module.def("quantize_static", onnxq::run_quantize_static, "input"_a, "output"_a, "calibration"_a, nanobind::kw_only(),
             "per_channel"_a, "reduce_range"_a, "is_signed"_a, "op_types"_a, "names"_a, "excluded_names"_a, "ranges"_a,
             "percentile"_a, "signed_activations"_a, "symmetric_activations"_a, "external_data"_a);
  module.def("instrument", onnxq::run_instrument, "input"_a, "output"_a, nanobind::kw_only(), "only_static"_a);
  module.def("version", onnxq::version);
}
