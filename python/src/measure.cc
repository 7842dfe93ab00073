// The graph work of `verify`, `calibrate` and `tune`.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding.h"
#include "formats/json/escaped_names.h"
#include "formats/onnx/reader.h"
#include "measure/files.h"
#include "measure/layers.h"
#include "quantize/files/calibration.h"

namespace onnxq {
namespace {

std::string run_fingerprint(nb::handle model) {
  const std::string path = system_text(model);
  return with_workers([&](Workers& workers) { return fingerprint(read_model(path), workers); });
}

nb::dict run_write_instrumented(nb::handle input, nb::handle output, bool only_static, bool extremes,
                                std::uint64_t slice_bytes) {
  const std::string from = system_text(input);
  const std::string to = system_text(output);
  const InstrumentedFile file = with_workers(
      [&](Workers& workers) { return write_instrumented(from, to, {only_static, extremes, slice_bytes}, workers); });
  const InstrumentedModel& instrumented = file.instrumented;
  const auto name = [&](ValueId value) { return python_text(escaped(instrumented.model.values.name(value))); };
  const auto names = [&](const std::vector<ValueId>& values) {
    nb::list list;
    for (const ValueId value : values) list.append(name(value));
    return list;
  };

  nb::list inputs;
  for (const auto& group : instrumented.inputs) {
    const nb::dict entry;
    entry["weights"] = names(group.weights);
    entry["depth"] = group.depth;
    entry["outputs"] = names(group.outputs);
    inputs.append(entry);
  }
  const nb::dict ranges;
  for (const auto& group : instrumented.extremes) ranges[name(group.output)] = names(group.values);
  const nb::dict copies;
  for (const auto& copy : instrumented.copies) copies[name(copy.output)] = name(copy.value);

  nb::list slices;
  for (const SliceFile& slice : file.slices) {
    const nb::dict entry;
    entry["file"] = python_text(slice.path.filename().string());
    entry["taken"] = python_texts(slice.taken);
    entry["given"] = python_texts(slice.given);
    slices.append(entry);
  }

  nb::dict observed;
  observed["slices"] = slices;
  observed["fingerprint"] = file.fingerprint;
  observed["inputs"] = inputs;
  observed["extremes"] = ranges;
  observed["copies"] = copies;
  return observed;
}

nb::list run_find_layers(nb::handle model) {
  const std::string path = system_text(model);
  nb::list layers;
  for (const Layer& layer : without_gil([&](Signals&) { return find_layers(read_model(path).model); })) {
    layers.append(nb::make_tuple(nb::tuple(python_texts(layer.result.branches)), python_text(layer.result.name),
                                 python_text(layer.name), python_text(layer.op_type), python_text(layer.weight),
                                 nb::tuple(nb::cast(layer.weight_shape))));
  }
  return layers;
}

nb::dict run_index_limits(nb::handle model) {
  const std::string path = system_text(model);
  nb::dict limits;
  for (const auto& [input, rows] : without_gil([&](Signals&) { return index_limits(read_model(path).model); })) {
    limits[python_text(input)] = rows;
  }
  return limits;
}

// The inverse of python_text(), for a name in a graph.
std::string graph_name(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

nb::list run_write_tapped(nb::handle input, nb::handle output, nb::handle values, bool replace) {
  const std::string from = system_text(input);
  const std::string to = system_text(output);
  std::vector<ValuePath> paths;
  for (const nb::handle value : values) paths.push_back({system_texts(nb::object(value[0])), graph_name(value[1])});
  const TapKind kind = replace ? TapKind::kReplace : TapKind::kAdd;
  nb::list taps;
  for (const auto& tap : with_workers([&](Workers& workers) { return write_tapped(from, to, paths, kind, workers); })) {
    taps.append(tap ? nb::object(nb::make_tuple(tap->input, tap->output)) : nb::none());
  }
  return taps;
}

}  // namespace

void bind_measure(nb::module_& module) {
  using namespace nanobind::literals;
  module.def("fingerprint", run_fingerprint);
  module.def("write_instrumented", run_write_instrumented, "input"_a, "output"_a, nb::kw_only(), "only_static"_a,
             "extremes"_a, "slice_bytes"_a);
  module.def("find_layers", run_find_layers);
  module.def("index_limits", run_index_limits);
  module.def("write_tapped", run_write_tapped, "input"_a, "output"_a, "values"_a, nb::kw_only(), "replace"_a);
}

}  // namespace onnxq
