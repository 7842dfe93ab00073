// The graph work of --calibrate. The host runs the models.
#include "formats/json/escaped_names.h"
#include "formats/onnx/save.h"
#include "measure/files.h"
#include "measure/outlets.h"
#include "requests.h"

namespace onnxq {

std::filesystem::path HostCalibrator::prepare(const SampleChoice& samples) {
  Json choice = Json::object();
  if (!samples.data.empty()) choice["data"] = samples.data.string();
  if (samples.count) choice["samples"] = *samples.count;
  return ask_host("prepare", Json::array({choice})).get<std::string>();
}

std::vector<std::string> HostCalibrator::calibrate(const std::filesystem::path& input,
                                                   const std::filesystem::path& output,
                                                   const QuantizeOptions& options) {
  const Json job = {{"input", input.string()},
                    {"output", output.string()},
                    {"threads", options.threads},
                    {"memory", options.memory},
                    {"ranges", needs_ranges(options)}};
  return ask_host("calibrate", Json::array({job})).get<std::vector<std::string>>();
}

Json answer_instrument(const Json& request) {
  Workers workers(1, QuantizeOptions().memory);
  const Observing observing = {.extremes = request.at("ranges").get<bool>(),
                               .slice_bytes = request.at("sliceBytes").get<std::uint64_t>()};
  const InstrumentedFile file = write_instrumented(request.at("input").get<std::string>(),
                                                   request.at("output").get<std::string>(), observing, workers);
  const Values& values = file.instrumented.model.values;
  const auto names = [&](const std::vector<ValueId>& list) {
    Json result = Json::array();
    for (const ValueId value : list) result.push_back(escaped(values.name(value)));
    return result;
  };
  Json inputs = Json::array();
  for (const auto& group : file.instrumented.inputs)
    inputs.push_back({{"weights", names(group.weights)}, {"depth", group.depth}, {"outputs", names(group.outputs)}});
  Json extremes = Json::array();
  for (const auto& group : file.instrumented.extremes)
    extremes.push_back({{"output", values.name(group.output)}, {"values", names(group.values)}});
  Json slices = Json::array();
  for (const SliceFile& slice : file.slices)
    slices.push_back({{"path", slice.path.string()}, {"taken", slice.taken}, {"given", slice.given}});
  return {{"fingerprint", file.fingerprint}, {"inputs", inputs}, {"extremes", extremes}, {"slices", slices}};
}

// total = sums + rows^T rows, which the runtime computes far faster than WebAssembly would.
Json answer_write_gram_model(const Json& request) {
  LoadedModel loaded;
  ModelGraph& model = loaded.model;
  model.ir_version = 7;
  model.import_domain("", 13);
  const ValueId rows = model.values.declare("rows");
  const ValueId sums = model.values.declare("sums");
  const ValueId total = model.values.declare("total");
  model.graph.inputs = {float_port(rows), float_port(sums)};
  model.graph.outputs = {float_port(total)};
  model.graph.nodes = {make_node("Gemm", {rows, rows, sums}, {total}, {int_attribute("transA", 1)})};
  Workers workers(1, 0);
  save_model(loaded, request.at("output").get<std::string>(), QuantizeOptions().max_file_size, TensorStorage::kInline,
             workers);
  return nullptr;
}

}  // namespace onnxq
