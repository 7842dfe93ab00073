#pragma once

#include <filesystem>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/named_source.h"
#include "tensor/tensor.h"

namespace onnxq {

inline constexpr std::string_view kWeightsName = "model.safetensors";
inline constexpr std::string_view kShardIndexName = "model.safetensors.index.json";

// The file `name` of a model's folder. The folder may come from anyone, so a name or a link that leads out is refused.
std::filesystem::path file_in(const std::filesystem::path& folder, const std::string& name);

// The tensors of a checkpoint, which stay in their files. It keeps account of those that a model has a use for.
class CheckpointTensors {
 public:
  static bool are_in(const std::filesystem::path& folder);
  // Reads the headers of the folder's safetensors file, or of its shards.
  // `within` is empty, or a folder in it with a final slash.
  explicit CheckpointTensors(const std::filesystem::path& folder, const std::string& within = {});

  const std::vector<NamedSourcePtr>& files() const { return files_; }
  bool has(const std::string& name) const { return entries_.contains(name); }
  bool has_prefix(const std::string& prefix) const;

  // As float32. Throws unless there is such a float tensor.
  TensorPtr take(const std::string& name, const Dims& dims);
  // The same for the first of these that is there. Training ties them, and saving keeps any number of the copies, so
  // equal ones give the very same tensor.
  TensorPtr take_tied(std::span<const std::string> names, const Dims& dims);
  // For buffers, and for the heads of other tasks. `*` stands for any text.
  void ignore(std::initializer_list<std::string_view> patterns);
  // Throws if a tensor was neither taken nor ignored: the checkpoint then computes something that the model does not.
  void check_all_explained() const;

 private:
  struct Entry {
    TensorPtr stored;
    NamedSourcePtr file;
    TensorPtr taken;
    bool is_explained = false;
  };

  void add_file(const std::filesystem::path& path);

  std::filesystem::path folder_;
  std::vector<NamedSourcePtr> files_;
  std::map<std::string, Entry> entries_;
  std::map<TensorPtr, TensorPtr> first_equal_;  // Of those that take_tied() has seen.
  std::vector<TensorPtr> distinct_tied_;
};

}  // namespace onnxq
