// A model with data files is published in steps, after each of which NAME is a whole model:
//   1. new-NAME becomes commit-NAME. From here on the next run finishes the job if this one dies.
//   2. bridge-NAME, which reads new-NAME_data, becomes NAME. Nothing reads the old data any more.
//   3. new-NAME_data gets a second name, NAME_data.
//   4. commit-NAME, which reads NAME_data, becomes NAME.
#include "io/output_folder.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "platform/system_errors.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporary = ".onnxq-";
constexpr std::string_view kNew = ".onnxq-new-";
constexpr std::string_view kBridge = ".onnxq-bridge-";
constexpr std::string_view kCommit = ".onnxq-commit-";

std::string prefixed(std::string_view prefix, const std::string& name) { return std::string(prefix) + name; }

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void remove_file(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

}  // namespace

struct OutputFolder::Entry {
  std::string name;
  bool is_model = false;
  std::size_t data_count = 0;
  bool sole_data_file = false;
  std::vector<fs::path> staged;
  std::vector<std::unique_ptr<OutputFile>> files;
};

std::unique_ptr<Sink> folder_sink(const fs::path& folder) {
  Workers workers(1, 0);
  return with_system_errors([&] { return std::make_unique<OutputFolder>(folder, workers); });
}

bool is_file_name(const std::string& name) {
  using namespace std::string_view_literals;
  // On Windows, a colon ends the name of a drive or starts that of a stream within a file.
  constexpr std::string_view kForbidden = fs::path::preferred_separator == '/' ? "/\0"sv : "/\\:\0"sv;
  return !name.empty() && name != "." && name != ".." && name.find_first_of(kForbidden) == std::string::npos;
}

std::string data_file_name(const std::string& model_name, std::size_t index) {
  return index == 0 ? model_name + "_data" : formatted("{}_data_{}", model_name, index);
}

std::string sole_data_file_name(const std::string& model_name) { return model_name + ".data"; }

OutputFolder::OutputFolder(fs::path path, Workers& workers)
    : path_(path.empty() ? "." : std::move(path)), lock_(path_, workers) {
  recover();
}

OutputFolder::~OutputFolder() { discard(); }

void OutputFolder::discard() {
  for (const Entry& entry : entries_) {
    if (!is_present(path_ / prefixed(kCommit, entry.name))) std::ranges::for_each(entry.staged, remove_file);
  }
  entries_.clear();
}

std::vector<Sink::Writer*> OutputFolder::create(std::span<const File> files) {
  if (files.empty()) return {};
  const std::string& name = files.front().name;
  if (!is_file_name(name)) fail_usage(formatted("a folder's file cannot be named {}", quote(name)));
  const bool is_sole = files.size() == 2 && files.back().name == sole_data_file_name(name);
  std::vector<std::uint64_t> data_sizes;
  for (const File& file : files.subspan(1)) {
    if (const std::string due = data_file_name(name, data_sizes.size()); !is_sole && file.name != due) {
      fail_usage(formatted("in a folder, the data file {} must be named {}", quote(file.name), quote(due)));
    }
    data_sizes.push_back(file.size);
  }
  StagedModel staged = stage_model(name, files.front().size, data_sizes, 0, is_sole);
  staged.data.insert(staged.data.begin(), staged.model);
  return std::move(staged.data);
}

std::string OutputFolder::bridge_location(const std::string& data_name) { return prefixed(kNew, data_name); }

OutputFolder::StagedModel OutputFolder::stage_model(const std::string& name, std::uint64_t size,
                                                    const std::vector<std::uint64_t>& data_sizes,
                                                    std::uint64_t bridge_size, bool sole_data_file) {
  Entry& entry = start_entry(name);
  entry.is_model = true;
  entry.data_count = data_sizes.size();
  entry.sole_data_file = sole_data_file;
  StagedModel staged;
  staged.model = stage(entry, kNew, name, size);
  for (const std::uint64_t data_size : data_sizes) {
    const std::string data_name = sole_data_file ? sole_data_file_name(name) : data_file_name(name, staged.data.size());
    staged.data.push_back(stage(entry, kNew, data_name, data_size));
  }
  if (bridge_size != 0) staged.bridge = stage(entry, kBridge, name, bridge_size);
  return staged;
}

void OutputFolder::stage_text(const std::string& name, std::string_view text) {
  stage(start_entry(name), kNew, name, text.size())->write(0, std::as_bytes(std::span(text)));
}

void OutputFolder::close_staged() {
  for (Entry& entry : entries_) {
    for (const auto& file : entry.files) file->close();
    entry.files.clear();
  }
}

void OutputFolder::check_spares(std::span<const fs::path> inputs) const {
  // Only files that agree in these can be one, which keeps a folder of many models quick.
  const auto marks = [](const fs::path& path) {
    std::error_code ignored;
    return std::pair(fs::file_size(path, ignored), fs::last_write_time(path, ignored));
  };
  std::multimap<std::pair<std::uintmax_t, fs::file_time_type>, const fs::path*> candidates;
  for (const fs::path& input : inputs) candidates.emplace(marks(input), &input);
  for (const std::string& name : names_taken()) {
    for (auto [found, end] = candidates.equal_range(marks(path_ / name)); found != end; ++found) {
      if (std::error_code ignored; !fs::equivalent(path_ / name, *found->second, ignored)) continue;
      fail_input(formatted("{}: the output would overwrite the input {}", printable_path(path_ / name),
                           printable_path(*found->second)),
                 "choose another folder with -o");
    }
  }
}

void OutputFolder::check_not_in_use() const {
  for (const std::string& name : names_taken()) check_replaceable(path_ / name);
}

std::vector<std::string> OutputFolder::names_taken() const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    names.push_back(entry.name);
    if (entry.sole_data_file && entry.data_count != 0) names.push_back(sole_data_file_name(entry.name));
    for (std::size_t index = 0; entry.is_model; ++index) {
      const std::string data_name = data_file_name(entry.name, index);
      if (index >= entry.data_count && !is_present(path_ / data_name)) break;
      names.push_back(data_name);
    }
  }
  return names;
}

void OutputFolder::commit() {
  close_staged();
  check_not_in_use();
  for (const Entry& entry : entries_) {
    const fs::path staged = path_ / prefixed(kNew, entry.name);
    if (entry.data_count != 0) {
      move_over(staged, path_ / prefixed(kCommit, entry.name));
      finish_commit(entry.name);
    } else {
      move_over(staged, path_ / entry.name);
      if (entry.is_model) remove_data_files(entry.name);
    }
    std::ranges::for_each(entry.staged, remove_file);
  }
  entries_.clear();
}

OutputFolder::Entry& OutputFolder::start_entry(const std::string& name) {
  const auto earlier = std::ranges::find(entries_, name, &Entry::name);
  if (earlier == entries_.end()) return entries_.emplace_back(Entry{.name = name});
  std::ranges::for_each(earlier->staged, remove_file);
  return *earlier = Entry{.name = name};
}

OutputFile* OutputFolder::stage(Entry& entry, std::string_view prefix, const std::string& name, std::uint64_t size) {
  // Found only when publishing, this would leave some of the output in place and some not.
  if (std::error_code ignored; fs::is_directory(fs::symlink_status(path_ / name, ignored))) {
    fail_io(path_ / name, "replace", EISDIR);
  }
  const fs::path& staged = entry.staged.emplace_back(path_ / prefixed(prefix, name));
  return entry.files.emplace_back(std::make_unique<OutputFile>(staged, size, path_ / name)).get();
}

void OutputFolder::finish_commit(const std::string& name) const {
  if (const fs::path bridge = path_ / prefixed(kBridge, name); is_present(bridge)) move_over(bridge, path_ / name);

  const auto staged = [&](const std::string& data_name) { return path_ / bridge_location(data_name); };
  std::vector<std::string> data_names;
  while (is_present(staged(data_file_name(name, data_names.size())))) {
    data_names.push_back(data_file_name(name, data_names.size()));
  }
  if (std::string sole = sole_data_file_name(name); is_present(staged(sole))) {
    remove_file(path_ / sole);
    data_names.push_back(std::move(sole));
  }
  if (!data_names.empty()) remove_data_files(name);
  // From the last to the first, so that after a kill the next run finds the files that are still to be moved.
  std::ranges::reverse(data_names);
  for (const std::string& data_name : data_names) {
    std::error_code error;
    fs::create_hard_link(staged(data_name), path_ / data_name, error);
    // FAT has no hard links: there the model cannot be loaded until the next step.
    if (error) move_over(staged(data_name), path_ / data_name);
  }
  move_over(path_ / prefixed(kCommit, name), path_ / name);
  for (const std::string& data_name : data_names) remove_file(staged(data_name));
}

// From the last to the first, so that a kill leaves no gap to hide the rest from the next run.
void OutputFolder::remove_data_files(const std::string& name) const {
  std::size_t end = 0;
  while (is_present(path_ / data_file_name(name, end))) ++end;
  while (end > 0) remove_file(path_ / data_file_name(name, --end));
}

void OutputFolder::recover() const {
  std::vector<std::string> leftovers;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    std::string name = entry.path().filename().string();
    if (name.starts_with(kTemporary)) leftovers.push_back(std::move(name));
  }
  for (const std::string& name : leftovers) {
    if (name.starts_with(kCommit) && name.ends_with(".onnx")) finish_commit(name.substr(kCommit.size()));
  }
  for (const std::string& name : leftovers) remove_file(path_ / name);
}

}  // namespace onnxq
