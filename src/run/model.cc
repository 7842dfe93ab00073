#include <utility>

#include "formats/onnx/reader.h"
#include "io/output_folder.h"
#include "run/running.h"

namespace onnxq {

Model::Model(const std::filesystem::path& file) : name_(file.filename().string()) {
  if (std::error_code ignored; std::filesystem::is_directory(file, ignored)) {
    fail_input(formatted("{}: this is a folder, not a model", printable_path(file)), "name one .onnx file in it");
  }
  contents_ = std::make_shared<const LoadedModel>(with_system_errors([&] { return read_model(file); }));
}

Model::Model(SourcePtr source, const std::string& name, const std::map<std::string, SourcePtr>& data_files)
    : name_(name) {
  if (!is_file_name(name)) {
    fail_usage(formatted("a model's name is that of a file, such as model.onnx, not {}", quote(name)));
  }
  if (!source) fail_usage(formatted("the source of {} is null", quote(name)));
  for (const auto& [location, data] : data_files) {
    if (!data) fail_usage(formatted("the source of {} is null", quote(location)));
  }
  contents_ = std::make_shared<const LoadedModel>(read_model(std::move(source), name, data_files));
}

const LoadedModel& contents_of(const Model& model) { return *model.contents_; }

}  // namespace onnxq
