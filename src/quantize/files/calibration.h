// The file that `onnxq calibrate` writes. docs/calibration.md describes the format.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "analyse/statistics.h"
#include "base/workers.h"
#include "formats/onnx/reader.h"
#include "formats/safetensors/reader.h"

namespace onnxq {

// A hash of all the bytes of a model's files. It guards against mistakes, not against forgery.
std::string fingerprint(const LoadedModel& model, Workers& workers);

class Calibration {
 public:
  explicit Calibration(const std::filesystem::path& path);

  const InputFile& file() const { return *file_; }

  // Throws, naming `model`, unless the file was made from a model with this fingerprint.
  Statistics statistics(const std::string& fingerprint, const std::filesystem::path& model) const;

 private:
  void read_inputs(const std::string& prefix, const JsonField& model, Statistics& statistics) const;
  void read_values(const std::string& prefix, const JsonField& model, Statistics& statistics) const;
  std::vector<float> finite_vector(const std::string& name, std::int64_t size) const;

  std::shared_ptr<const InputFile> file_;
  Safetensors tensors_;
  JsonField models_;
};

}  // namespace onnxq
