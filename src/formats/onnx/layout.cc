#include "formats/onnx/layout.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "io/output_folder.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kLargestProtobuf = std::numeric_limits<std::int32_t>::max();
// A browser reads each file into one buffer.
constexpr std::uint64_t kLargestDataFile = 1'000'000'000;
// Transformers.js fetches at most 100 data files, and filling them in order may leave each half empty.
constexpr std::uint64_t kMostFullDataFiles = 48;
// Shape inference needs the values of small tensors, and does not look for them in data files.
constexpr std::uint64_t kLeastExternal = 1024;

// ONNX Runtime maps external tensors and computes on them where they lie.
std::uint64_t alignment_for(std::uint64_t size) { return size >= (1U << 20) ? 4096 : 64; }

void write_skeleton(const SerialisedModel& model, Sink::Writer& file, std::vector<Placement>& placements) {
  const auto skeleton = std::as_bytes(std::span(model.skeleton));
  std::size_t written = 0;
  std::uint64_t skipped = 0;
  for (const Hole& hole : model.holes) {
    file.write(written + skipped, skeleton.subspan(written, hole.position - written));
    written = hole.position;
    placements.push_back({hole.bytes, hole.encoder, hole.part, &file, written + skipped});
    skipped += hole.size;
  }
  file.write(written + skipped, skeleton.subspan(written));
}

}  // namespace

Layout::Layout(const ModelGraph& model, std::string name, std::uint64_t max_file_size, TensorStorage storage)
    : name_(std::move(name)), sole_data_file_(storage == TensorStorage::kSoleDataFile), graph_(serialise_model(model)) {
  const bool is_too_large = graph_.size() > std::min(max_file_size, kLargestProtobuf);
  if (is_too_large && storage == TensorStorage::kInline) {
    fail_input(formatted("{} would have {}, too much for one file", printable(name_), human_bytes(graph_.size())),
               "pass use_external_data_format=True");
  }
  if (is_too_large || sole_data_file_) split(model, max_file_size);
  if (graph_.size() > kLargestProtobuf) {
    fail_input(formatted("{} would have {} that cannot go to data files, and an ONNX file holds at most 2 GiB",
                         printable(name_), human_bytes(graph_.size())),
               "strings, sparse tensors and very small tensors must stay in the file; split the model");
  }
}

void Layout::split(const ModelGraph& model, std::uint64_t max_file_size) {
  const std::uint64_t capacity =
      sole_data_file_ ? std::numeric_limits<std::uint64_t>::max()
                      : std::max(std::min(max_file_size, kLargestDataFile), graph_.size() / kMostFullDataFiles);
  graph_ = serialise_model(model, [&](const Tensor& tensor) -> std::optional<ExternalPlace> {
    const std::uint64_t size = tensor.byte_size();
    if (size < kLeastExternal) return std::nullopt;
    std::uint64_t offset = data_sizes_.empty() ? 0 : round_up(data_sizes_.back(), alignment_for(size));
    if (data_sizes_.empty() || offset + size > capacity) offset = data_sizes_.emplace_back(0);
    data_sizes_.back() = offset + size;
    external_.push_back({{tensor.bytes, tensor.encoder, tensor.part, nullptr, offset}, data_sizes_.size() - 1});
    return ExternalPlace{data_name(data_sizes_.size() - 1), offset};
  });
  if (external_.empty()) return;

  auto next = external_.begin();
  bridge_ = serialise_model(model, [&](const Tensor& tensor) -> std::optional<ExternalPlace> {
    if (tensor.byte_size() < kLeastExternal) return std::nullopt;
    const ExternalTensor& placed = *next++;
    return ExternalPlace{OutputFolder::bridge_location(data_name(placed.data_file)), placed.content.offset};
  });
}

std::string Layout::data_name(std::size_t index) const {
  return sole_data_file_ ? sole_data_file_name(name_) : data_file_name(name_, index);
}

std::uint64_t Layout::total_bytes() const {
  return std::accumulate(data_sizes_.begin(), data_sizes_.end(), graph_.size());
}

std::vector<std::filesystem::path> Layout::data_files(const std::filesystem::path& folder) const {
  std::vector<std::filesystem::path> paths;
  while (paths.size() < data_sizes_.size()) paths.push_back(folder / data_name(paths.size()));
  return paths;
}

void Layout::stage(Sink& sink, std::vector<Placement>& placements) const {
  OutputFolder::StagedModel files;
  // Only a folder has readers while its files are being replaced, and so needs the bridge.
  if (auto* folder = dynamic_cast<OutputFolder*>(&sink); folder != nullptr && bridge_) {
    files = folder->stage_model(name_, graph_.size(), data_sizes_, bridge_->size(), sole_data_file_);
    write_skeleton(*bridge_, *files.bridge, placements);
  } else {
    std::vector<Sink::File> wanted = {{name_, graph_.size()}};
    for (const std::uint64_t size : data_sizes_) wanted.push_back({data_name(wanted.size() - 1), size});
    const std::vector<Sink::Writer*> writers = sink.create(wanted);
    if (writers.size() != wanted.size()) fail_usage("a sink's create() must return a writer for each file");
    files = {writers.front(), {writers.begin() + 1, writers.end()}};
  }
  write_skeleton(graph_, *files.model, placements);
  for (const ExternalTensor& tensor : external_) {
    placements.push_back(tensor.content);
    placements.back().file = files.data[tensor.data_file];
  }
}

}  // namespace onnxq
