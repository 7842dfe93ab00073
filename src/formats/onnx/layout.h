#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "encode/write_tensors.h"
#include "formats/onnx/writer.h"
#include "graph/graph.h"
#include "onnxq/sink.h"

namespace onnxq {

// Where a model's larger tensors go.
enum class TensorStorage : std::uint8_t {
  kAsNeeded,      // Into the model's file if it can hold them, else into data files that a browser can load.
  kInline,        // Into the model's file.
  kSoleDataFile,  // Into one data file, whatever their size.
};

// The size of each of a model's files and the place of each of its tensors, fixed before any weight is read.
class Layout {
 public:
  // The model's file is called `name`. Data files are needed if it would have more than `max_file_size` bytes.
  Layout(const ModelGraph& model, std::string name, std::uint64_t max_file_size,
         TensorStorage storage = TensorStorage::kAsNeeded);

  std::uint64_t total_bytes() const;
  std::vector<std::filesystem::path> data_files(const std::filesystem::path& folder) const;

  // Creates the files and writes the graph. What is still to be written is added to `placements`.
  void stage(Sink& sink, std::vector<Placement>& placements) const;

 private:
  struct ExternalTensor {
    Placement content;  // Without a file.
    std::size_t data_file = 0;
  };

  std::string data_name(std::size_t index) const;
  void split(const ModelGraph& model, std::uint64_t max_file_size);

  std::string name_;
  bool sole_data_file_;
  SerialisedModel graph_;
  std::optional<SerialisedModel> bridge_;
  std::vector<std::uint64_t> data_sizes_;
  std::vector<ExternalTensor> external_;
};

}  // namespace onnxq
