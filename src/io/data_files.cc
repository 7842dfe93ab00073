#include "io/data_files.h"

#include <algorithm>
#include <system_error>

#include "base/error.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCopyHint = "if you trust it, copy the data file into the model's folder";

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// In the Hugging Face cache, each file under CACHE/REPOSITORY/snapshots/ is a link to one in that repository's blobs/.
// Since huggingface_hub 2, that one may be a link too, to CACHE/blobs/xx/HASH, where xx is how the hash begins.
bool is_blob_of_snapshot(const fs::path& link, const fs::path& real, const fs::path& folder) {
  const auto is_own_blobs = [&](const fs::path& blobs) {
    return blobs.filename() == "blobs" && is_inside(folder, blobs.parent_path() / "snapshots");
  };
  if (is_own_blobs(real.parent_path())) return true;
  if (!fs::is_symlink(link)) return false;
  const fs::path blobs = fs::canonical((fs::absolute(link).parent_path() / fs::read_symlink(link)).parent_path());
  const fs::path cache = blobs.parent_path().parent_path();
  return is_own_blobs(blobs) && real.parent_path() == cache / "blobs" / real.filename().string().substr(0, 2);
}

void check_spelling(const std::string& location) {
  const fs::path path(location);
  if (location.empty() || location.find('\0') != std::string::npos) {
    fail_input(formatted("the external data location {} is not a file name", quote(location)),
               "export the model again");
  }
  if (path.has_root_path()) {
    fail_input(
        formatted("the external data location {} is an absolute path, outside the model's folder", quote(location)),
        "locations must be relative to the model's folder; export the model again");
  }
  if (std::ranges::find(path, "..") != path.end()) {
    fail_input(
        formatted("the external data location {} uses \"..\" to reach outside the model's folder", quote(location)),
        "data files must be in the model's folder or below it; export the model again");
  }
}

}  // namespace

bool belongs_to_folder(const fs::path& file, const fs::path& folder) {
  const fs::path real = fs::canonical(file);
  const fs::path real_folder = fs::canonical(folder);
  return is_inside(real, real_folder) || is_blob_of_snapshot(file, real, real_folder);
}

bool DataFiles::is_beside_model(const fs::path& location, const fs::path& real) const {
  const fs::path folder = fs::absolute(model_).parent_path();
  // The second case is a model and its data that were both linked here from one other folder.
  return belongs_to_folder(folder / location, folder) ||
         real == (fs::canonical(model_).parent_path() / location).lexically_normal();
}

std::shared_ptr<const InputFile> DataFiles::open(const std::string& location) {
  if (const auto known = by_location_.find(location); known != by_location_.end()) return known->second;
  check_spelling(location);
  if (fetch_) fetch_(location);

  const fs::path path = model_.parent_path() / location;
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error) {
    fail_input(formatted("the external data file {} is missing: {}", quote(location), error.message()),
               "download or copy it into the model's folder; a large model comes as several files");
  }
  if (!is_beside_model(location, real)) {
    fail_input(formatted("the external data file {} is a symbolic link that leads outside the model's folder",
                         quote(location)),
               kCopyHint);
  }
  auto file = std::make_shared<const InputFile>(path);
  if (file->hard_links() > 1) {
    fail_input(
        formatted("the external data file {} is a hard link, so it may be a file from outside the model's folder",
                  quote(location)),
        kCopyHint);
  }

  return by_location_[location] = by_id_.try_emplace(file->id(), file).first->second;
}

}  // namespace onnxq
