#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file.h"
#include "platform/folder_lock.h"

namespace onnxq {

// Whether `name` is that of a file in a folder, and not a path.
bool is_file_name(const std::string& name);
// The name of a model's data file as Transformers.js looks for it: NAME_data, NAME_data_1, NAME_data_2...
std::string data_file_name(const std::string& model_name, std::size_t index);
// The name that onnxruntime's quantizer gives a model's only data file: NAME.data
std::string sole_data_file_name(const std::string& model_name);

// A folder whose new files appear whole or not at all. Files are staged under temporary names that start with
// ".onnxq-" and take their own in commit(); whatever is unpublished is removed on destruction or, after a kill, by
// the next run. Runs into one folder take turns: the folder is locked for the life of this object.
//
// A model and its data files cannot be renamed in one step, and an old graph must never point at new data. So a model
// with data files is replaced through a bridge: a copy of the new graph that points at the staged data.
class OutputFolder final : public Sink {
 public:
  // Creates the folder if need be, waits for its lock, and finishes or clears what a killed run left.
  OutputFolder(std::filesystem::path path, Workers& workers);
  ~OutputFolder() override;
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Stages a model without a bridge. Its data files must have the names that the functions above give.
  std::vector<Writer*> create(std::span<const File> files) override;
  // Gives the staged files their names, in the order of staging.
  void commit() override;
  void discard() override;

  struct StagedModel {
    Writer* model = nullptr;
    std::vector<Writer*> data;
    Writer* bridge = nullptr;  // Null unless `bridge_size` was given.
  };

  // What a bridge calls the data file `data_name`.
  static std::string bridge_location(const std::string& data_name);

  // Publishing also removes the data files that an earlier model of this name had and this one has not. Staging a name
  // again starts its files afresh. A sole data file is replaced by another, but never removed.
  StagedModel stage_model(const std::string& name, std::uint64_t size, const std::vector<std::uint64_t>& data_sizes,
                          std::uint64_t bridge_size, bool sole_data_file = false);
  void stage_text(const std::string& name, std::string_view text);

  // Closes the files staged so far, which must be complete.
  void close_staged();
  // Throws if publishing would replace or remove an input.
  void check_spares(std::span<const std::filesystem::path> inputs) const;
  void check_spares(const std::filesystem::path& input) const { check_spares(std::span(&input, 1)); }
  // Throws if publishing would stop halfway, at a file that a program has open. commit() starts with this.
  void check_not_in_use() const;

 private:
  struct Entry;

  Entry& start_entry(const std::string& name);
  OutputFile* stage(Entry& entry, std::string_view prefix, const std::string& name, std::uint64_t size);
  // Of the files that publishing writes or removes.
  std::vector<std::string> names_taken() const;
  void finish_commit(const std::string& name) const;
  void remove_data_files(const std::string& name) const;
  void recover() const;

  std::filesystem::path path_;
  FolderLock lock_;
  std::vector<Entry> entries_;
};

}  // namespace onnxq
