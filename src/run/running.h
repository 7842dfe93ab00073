// What the runs of `quantize` and `optimize` have in common.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "base/workers.h"
#include "onnxq/onnxq.h"
#include "platform/system_errors.h"

namespace onnxq {

// Workers that tell the caller's callback which model they are at.
class RunWorkers : public Workers {
 public:
  RunWorkers(unsigned threads, std::uint64_t memory, std::function<bool(const Progress&)> progress);

  void start_model(std::string name);

 private:
  std::string model_;
};

// Returns the report that `work` makes, with its seconds.
template <typename Work>
auto timed(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  auto report = with_system_errors(work);
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
}

const LoadedModel& contents_of(const Model& model);

// For a run that has a Model and a Sink in their place.
void refuse_paths(const std::filesystem::path& input, const std::filesystem::path& output);

// Calls `write(&sink)` and commits, or discards if that fails or would replace a file of `model`. A dry run calls
// `write(nullptr)` and leaves the sink alone.
void write_to(Sink& sink, const Model& model, bool dry_run, const std::function<void(Sink*)>& write);

}  // namespace onnxq
