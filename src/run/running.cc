#include "run/running.h"

#include <utility>

#include "formats/onnx/reader.h"
#include "io/output_folder.h"

namespace onnxq {

RunWorkers::RunWorkers(unsigned threads, std::uint64_t memory, std::function<bool(const Progress&)> progress)
    : Workers(threads, memory, [this, progress = std::move(progress)](std::uint64_t done, std::uint64_t total) {
        return !progress || progress({model_, done, total});
      }) {}

void RunWorkers::start_model(std::string name) {
  model_ = std::move(name);
  expect(0);
  checkpoint();
}

void refuse_paths(const std::filesystem::path& input, const std::filesystem::path& output) {
  if (input.empty() && output.empty()) return;
  fail_usage(formatted("the options name the path {}, but the model and the sink take the place of input and output",
                       printable_path(input.empty() ? output : input)),
             "leave both empty");
}

void write_to(Sink& sink, const Model& model, bool dry_run, const std::function<void(Sink*)>& write) {
  if (dry_run) {
    write(nullptr);
    return;
  }
  try {
    write(&sink);
    if (const auto* folder = dynamic_cast<const OutputFolder*>(&sink)) {
      for (const NamedSourcePtr& file : contents_of(model).files) {
        if (dynamic_cast<const InputFile*>(file.get()) != nullptr) folder->check_spares(file->path());
      }
    }
    sink.commit();
  } catch (...) {
    sink.discard();
    throw;
  }
}

}  // namespace onnxq
