#include "requests.h"

#include <emscripten/em_macros.h>

#include <algorithm>
#include <map>
#include <new>

#include "arguments.h"
#include "base/error.h"
#include "checkpoint/tensors.h"
#include "checkpoint/unsupported.h"
#include "command_line.h"
#include "options/given.h"
#include "platform/system_errors.h"
#include "repository/inputs.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr const char* kExporterHint =
    "the exporter in onnxq's Python package takes more models; for ONNX files, use `onnxq quantize`";

bool is_interrupted() { return ask_host("isAborted").get<bool>(); }

bool report_progress(const Progress& progress) {
  ask_host("progress", {progress.model, progress.done_bytes, progress.total_bytes});
  return !is_interrupted();
}

OptionValue option_value(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  return value.is_array() ? OptionValue(value.get<Words>()) : OptionValue(value.get<std::string>());
}

template <typename Options>
Options options_of(const Json& request, Options (*read)(std::span<const GivenOption>)) {
  std::vector<GivenOption> given;
  for (const auto& [name, value] : request.at("options").items()) given.push_back({name, option_value(value)});
  Options options = read(given);
  options.input = request.at("input").get<std::string>();
  options.progress = report_progress;
  return options;
}

std::optional<SampleChoice> sample_choice(const Json& request, const QuantizeOptions& options) {
  if (!request.contains("calibrate")) return std::nullopt;
  check_can_calibrate(options);
  const Json& given = request.at("calibrate");
  SampleChoice choice = {.data = given.value("data", "")};
  if (given.contains("samples")) choice.count = given.at("samples").get<int>();
  return choice;
}

Json answer_quantize(const Json& request) {
  const QuantizeOptions options = options_of(request, quantize_options);
  const std::optional<SampleChoice> samples = sample_choice(request, options);
  HostCalibrator calibrator;
  return Json::parse(to_json(samples ? quantize_calibrated(options, *samples, calibrator) : quantize(options)));
}

Json answer_optimize(const Json& request) {
  return Json::parse(to_json(optimize(options_of(request, optimize_options))));
}

Json answer_inspect(const Json& request) {
  return Json::parse(to_json(inspect(fs::path(request.at("input").get<std::string>()))));
}

Json answer_convert(const Json& request) {
  const ConvertOptions options = {options_of(request, quantize_options), request.value("task", ""),
                                  request.value("float", true), !request.value("floatOnly", false),
                                  request.value("baseModel", "")};
  const std::optional<SampleChoice> samples = sample_choice(request, options);
  if (samples && !options.writes_variants)
    fail_usage("--calibrate is for the variants, and --float-only writes none", "give one of them");
  HostCalibrator calibrator;
  try {
    return Json::parse(to_json(samples ? convert_calibrated(options, *samples, calibrator) : convert(options)));
  } catch (const Unsupported& unsupported) {
    fail_input(unsupported.what(), kExporterHint);
  }
}

// Finds what would stop `convert` before its download.
Json answer_check_convert(const Json& request) {
  check_holds_no_model(options_of(request, quantize_options).output);
  return nullptr;
}

Json models_json(const FoundModels& found) {
  Json models = Json::array();
  for (const InputModel& model : found.models) models.push_back({{"name", model.name}, {"path", model.path.string()}});
  return models;
}

Json answer_contents(const Json& request) {
  const fs::path folder = request.at("input").get<std::string>();
  if (!fs::is_directory(folder)) fail_input(formatted("{} is not a folder", printable_path(folder)), "check the path");
  const FoundModels found = find_models(folder);
  return {{"checkpoint", fs::exists(folder / "config.json") && CheckpointTensors::are_in(folder)},
          {"models", models_json(found)},
          {"notes", found.notes}};
}

// By names alone, for a repository that is still to be downloaded.
Json answer_classify(const Json& request) {
  auto files = request.at("files").get<Words>();
  const FoundModels found = choose_models(files, [](const std::string&) { return ModelGraph(); });
  std::erase_if(files, [](const std::string& name) { return !is_companion(name); });
  return {{"models", models_json(found)}, {"companions", files}};
}

// Empty for another verb, for help, and for wrong usage, all of which run_command_line() deals with.
std::optional<ConvertCommand> convert_command(const Words& arguments) {
  try {
    Command command = parse_arguments(arguments);
    if (auto* to_convert = std::get_if<ConvertCommand>(&command)) return std::move(*to_convert);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return std::nullopt;
}

Json answer_checkpoint_of(const Json& request) {
  const std::optional<ConvertCommand> command = convert_command(request.at("arguments").get<Words>());
  if (!command) return nullptr;
  if (command->asks_for_export)
    fail_input("--export and --trust-remote-code need PyTorch, which the npm package lacks", kExporterHint);
  check_holds_no_model(command->options.output);
  Json checkpoint = {{"model", command->options.input.string()}};
  if (command->revision) checkpoint["revision"] = *command->revision;
  return checkpoint;
}

Json answer_command_line(const Json& request) {
  const auto arguments = request.at("arguments").get<Words>();
  HostCalibrator calibrator;
  if (!request.contains("checkpoint")) return run_command_line(arguments, is_interrupted, &calibrator);
  ConvertCommand command = convert_command(arguments).value();
  command.options.input = request.at("checkpoint").at("folder").get<std::string>();
  command.options.base_model = request.at("checkpoint").at("baseModel").get<std::string>();
  const BuildOutcome outcome = run_build(command, is_interrupted, calibrator);
  if (!outcome.objection.empty()) fail_input(outcome.objection, kExporterHint);
  return outcome.status;
}

std::string_view kind_name(Error::Kind kind) {
  if (kind == Error::Kind::kInput) return "input";
  if (kind == Error::Kind::kUsage) return "usage";
  return kind == Error::Kind::kIo ? "io" : "cancelled";
}

Json reply_to(const Json& request) {
  static const std::map<std::string, Json (*)(const Json&)> kAnswers = {{"quantize", answer_quantize},
                                                                        {"optimize", answer_optimize},
                                                                        {"inspect", answer_inspect},
                                                                        {"convert", answer_convert},
                                                                        {"checkConvert", answer_check_convert},
                                                                        {"contents", answer_contents},
                                                                        {"classify", answer_classify},
                                                                        {"checkpointOf", answer_checkpoint_of},
                                                                        {"commandLine", answer_command_line},
                                                                        {"instrument", answer_instrument},
                                                                        {"writeGramModel", answer_write_gram_model}};
  try {
    const auto answer = kAnswers.at(request.at(0).get<std::string>());
    return {{"result", with_system_errors([&] { return answer(request.at(1)); })}};
  } catch (const Error& error) {
    return {{"error", error_json(kind_name(error.kind()), printable(error.what()), printable(error.hint()))}};
  } catch (const std::bad_alloc&) {
    return {{"error", error_json("memory", "out of memory", "lower --memory, or write fewer --modes at a time")}};
  }
}

}  // namespace

// From [name, argument] to {"result"} or {"error"}, as JSON text that lasts until the next call.
extern "C" EMSCRIPTEN_KEEPALIVE const char* onnxq_request(const char* request) {
  static std::string reply;
  try {
    reply = json_text(reply_to(Json::parse(request)), 0);
  } catch (const std::exception& error) {
    const std::string message = formatted("internal error: {}", printable(error.what()));
    reply = json_text({{"error", error_json("internal", message, "this is a fault in onnxq; please report it")}}, 0);
  }
  return reply.c_str();
}

}  // namespace onnxq
