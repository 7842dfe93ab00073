#include "checkpoint/tensors.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "base/choices.h"
#include "base/error.h"
#include "checkpoint/config.h"
#include "encode/stored_values.h"
#include "formats/safetensors/reader.h"
#include "io/data_files.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDamagedHint =
    "the file looks incomplete or damaged; download it again (`git lfs pull` in a clone)";
constexpr const char* kMismatchHint = "check that config.json belongs to these weights, and that --task suits them";

// Checkpoints that began in TensorFlow have other names for a norm's vectors.
std::string modern_name(const std::string& name) {
  for (const auto& [old, now] : {std::pair<std::string_view, std::string_view>{"LayerNorm.gamma", "LayerNorm.weight"},
                                 {"LayerNorm.beta", "LayerNorm.bias"},
                                 {"parametrizations.weight.original0", "weight_g"},
                                 {"parametrizations.weight.original1", "weight_v"}}) {
    if (name.ends_with(old)) return name.substr(0, name.size() - old.size()).append(now);
  }
  return name;
}

std::string shape_text(const Dims& dims) {
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> sizes;
  for (const std::int64_t size : std::span(dims).first(std::min(dims.size(), kMostShown)))
    sizes.push_back(std::to_string(size));
  return formatted("[{}]", joined(sizes));
}

bool are_equal(const Tensor& a, const Tensor& b) {
  constexpr std::uint64_t kPiece = std::uint64_t{1} << 18;
  if (a.dims != b.dims) return false;
  std::string left;
  std::string right;
  for (std::uint64_t offset = 0; offset < a.bytes->size() && left == right; offset += kPiece) {
    left.resize(std::min(kPiece, a.bytes->size() - offset));
    right.resize(left.size());
    a.bytes->read(offset, std::as_writable_bytes(std::span(left)));
    b.bytes->read(offset, std::as_writable_bytes(std::span(right)));
  }
  return left == right;
}

}  // namespace

fs::path file_in(const fs::path& folder, const std::string& name) {
  const fs::path relative(name);
  if (relative.has_root_path() || std::ranges::count(relative, fs::path("..")) > 0 ||
      name.find('\0') != std::string::npos)
    fail_input(formatted("{}: {} is outside the model's folder", printable_path(folder), quote(name)),
               "keep all files in that folder");
  const fs::path file = folder / relative;
  if (std::error_code ignored; !fs::is_regular_file(file, ignored))
    fail_input(formatted("{}: {} is missing", printable_path(folder), quote(name)), "download or save the model again");
  if (!belongs_to_folder(file, folder))
    fail_input(formatted("{}: {} links to a file outside the model's folder", printable_path(folder), quote(name)),
               "replace it by a copy");
  return file;
}

bool CheckpointTensors::are_in(const fs::path& folder) {
  return fs::exists(folder / kWeightsName) || fs::exists(folder / kShardIndexName);
}

CheckpointTensors::CheckpointTensors(const fs::path& folder, const std::string& within)
    : folder_(within.empty() ? folder : folder / within) {
  std::set<std::string> names;
  if (fs::exists(folder_ / kWeightsName)) {
    names.emplace(kWeightsName);
  } else {
    const Config index = Config::read(file_in(folder, within + std::string(kShardIndexName)));
    for (const JsonField& shard : index.field().at("weight_map").members()) names.insert(shard.string());
    if (names.empty()) index.field().fail("lists no tensors", kDamagedHint);
  }
  for (const std::string& name : names) add_file(file_in(folder, within + name));
}

void CheckpointTensors::add_file(const fs::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  files_.push_back(file);
  std::vector<TensorPtr> tensors;
  try {
    tensors = Safetensors(file).tensors();
  } catch (const Error& error) {
    throw Error(error.kind(), error.what(), error.kind() == Error::Kind::kInput ? kDamagedHint : error.hint());
  }
  for (const TensorPtr& tensor : tensors) {
    const auto [entry, is_new] = entries_.try_emplace(modern_name(tensor->name), Entry{tensor, file});
    if (is_new) continue;
    fail_input(formatted("{}: the tensor {} is also in {}", printable_path(path), quote(tensor->name),
                         printable_path(entry->second.file->path())),
               "the files seem to come from different checkpoints; download the model again");
  }
}

bool CheckpointTensors::has_prefix(const std::string& prefix) const {
  const auto next = entries_.lower_bound(prefix);
  return next != entries_.end() && next->first.starts_with(prefix);
}

TensorPtr CheckpointTensors::take(const std::string& name, const Dims& dims) {
  const auto found = entries_.find(name);
  if (found == entries_.end())
    fail_input(formatted("{}: the checkpoint lacks the tensor {}", printable_path(folder_), quote(name)),
               kMismatchHint);
  Entry& entry = found->second;
  const Tensor& stored = *entry.stored;
  const std::string subject = formatted("{}: the tensor {}", printable_path(entry.file->path()), quote(stored.name));
  if (!is_float_or_half(stored.type) && stored.type != ElementType::kBfloat16) {
    fail_input(formatted("{} is {}, and not float32, float16 or bfloat16", subject,
                         stored.type == ElementType::kUndefined ? "of a rare type" : element_name(stored.type)),
               "if the checkpoint is quantized already, convert the one that it was made from; else pass --export");
  }
  if (stored.dims != dims || stored.bytes->size() == 0) {
    fail_input(formatted("{} has the shape {}, but config.json implies {}", subject, shape_text(stored.dims),
                         shape_text(dims)),
               kMismatchHint);
  }
  if (!entry.taken) entry.taken = widened(entry.stored);
  entry.is_explained = true;
  return entry.taken;
}

TensorPtr CheckpointTensors::take_tied(std::span<const std::string> names, const Dims& dims) {
  const auto first = std::ranges::find_if(names, [&](const std::string& name) { return has(name); });
  const TensorPtr tensor = take(first != names.end() ? *first : names.front(), dims);
  for (const std::string& name : names) ignore({name});
  TensorPtr& equal = first_equal_[tensor];
  if (equal) return equal;
  const auto twin =
      std::ranges::find_if(distinct_tied_, [&](const TensorPtr& one) { return are_equal(*one, *tensor); });
  equal = twin != distinct_tied_.end() ? *twin : distinct_tied_.emplace_back(tensor);
  return equal;
}

void CheckpointTensors::ignore(std::initializer_list<std::string_view> patterns) {
  for (auto& [name, entry] : entries_) {
    for (const std::string_view pattern : patterns) entry.is_explained |= matches_glob(pattern, name);
  }
}

void CheckpointTensors::check_all_explained() const {
  const auto is_left = [](const auto& entry) { return !entry.second.is_explained; };
  const auto first = std::ranges::find_if(entries_, is_left);
  if (first == entries_.end()) return;
  const auto others = std::ranges::count_if(entries_, is_left) - 1;
  fail_input(formatted("{}: the model that config.json describes has no place for the tensor {}{}",
                       printable_path(first->second.file->path()), quote(first->second.stored->name),
                       others > 0 ? formatted(" and {} more", others) : ""),
             "check that config.json belongs to these weights; --export goes on without such tensors");
}

}  // namespace onnxq
