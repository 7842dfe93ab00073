#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "encode/write_tensors.h"
#include "format/onnx_writer.h"
#include "io/output_folder.h"
#include "ir/graph.h"

namespace onnxq {

// The size of each of a model's files and the place of each of its tensors, fixed before any weight is read.
class Layout {
 public:
  // The model is one file called `name` if that has at most `max_file_size` bytes, else its tensors go to data files.
  Layout(const Model& model, std::string name, std::uint64_t max_file_size);

  std::uint64_t total_bytes() const;
  std::size_t data_file_count() const { return data_sizes_.size(); }

  // Creates the files and writes the graph. What is still to be written is added to `placements`.
  void stage(OutputFolder& folder, std::vector<Placement>& placements) const;

 private:
  struct ExternalTensor {
    Placement content;  // Without a file.
    std::size_t data_file = 0;
  };

  void split(const Model& model, std::uint64_t max_file_size);

  std::string name_;
  SerialisedModel graph_;
  std::optional<SerialisedModel> bridge_;
  std::vector<std::uint64_t> data_sizes_;
  std::vector<ExternalTensor> external_;
};

}  // namespace onnxq
