#include "quantize/files/calibration.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/choices.h"
#include "base/error.h"
#include "encode/stored_values.h"
#include "formats/json/escaped_names.h"

namespace onnxq {
namespace {

constexpr std::string_view kFormat = "onnxq.calibration";
constexpr std::string_view kVersion = "1";
// Part of the format: a fingerprint is the hash of the hashes of pieces of this size.
constexpr std::uint64_t kHashedPiece = std::uint64_t{1} << 20;
constexpr std::int64_t kDeepestInput = std::int64_t{1} << 24;
constexpr std::int64_t kMostBins = std::int64_t{1} << 17;

// Whatever is wrong inside the file, the remedy is the same.
template <typename Read>
auto with_remedy(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kInput) throw;
    fail_input(error.what(), "--calibration takes a file that `onnxq calibrate` wrote; run that again");
  }
}

JsonField read_models(const Safetensors& tensors, const std::filesystem::path& path) {
  const std::string* format = tensors.metadata("format");
  const std::string* found = tensors.metadata("version");
  const std::string* models = tensors.metadata("models");
  const bool is_ours = format != nullptr && *format == kFormat && found != nullptr;
  if (is_ours && *found != kVersion) {
    fail_input(formatted("{}: this is a calibration file of version {}, but this onnxq reads version {}",
                         printable_path(path), quote(*found), kVersion),
               "upgrade onnxq");
  }
  return with_remedy([&] {
    if (!is_ours || models == nullptr) {
      fail_input(formatted("{}: this safetensors file holds no calibration", printable_path(path)));
    }
    return JsonField::parse(*models, path);
  });
}

}  // namespace

std::string fingerprint(const LoadedModel& model, Workers& workers) {
  std::vector<XXH128_canonical_t> hashes;
  std::vector<std::vector<std::byte>> buffers(workers.count());
  for (const auto& file : model.files) {
    const std::size_t first = hashes.size();
    hashes.resize(first + ceil_div(file->size(), kHashedPiece));
    workers.for_each(hashes.size() - first, [&](std::size_t piece, unsigned worker) {
      std::vector<std::byte>& buffer = buffers[worker];
      buffer.resize(std::min(kHashedPiece, file->size() - piece * kHashedPiece));
      file->read(piece * kHashedPiece, buffer);
      XXH128_canonicalFromHash(&hashes[first + piece], XXH3_128bits(buffer.data(), buffer.size()));
    });
  }
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_canonical_t));
  return formatted("{:016x}{:016x}", hash.high64, hash.low64);
}

Calibration::Calibration(const std::filesystem::path& path)
    : file_(std::make_shared<const InputFile>(path)),
      tensors_(with_remedy([&] { return Safetensors(file_); })),
      models_(read_models(tensors_, path)) {}

Statistics Calibration::statistics(const std::string& fingerprint, const std::filesystem::path& model) const {
  const std::optional<JsonField> entry = models_.find(fingerprint);
  if (!entry) {
    std::vector<std::string> names;
    for (const JsonField& other : models_.members()) names.push_back(quote(other.at("name").string()));
    fail_input(formatted("{}: this calibration was not made from {}, but from other bytes: those of {}",
                         printable_path(file_->path()), printable_path(model), joined(names)),
               "run `onnxq calibrate` on this very model");
  }
  return with_remedy([&] {
    Statistics statistics;
    read_inputs(fingerprint, *entry, statistics);
    read_values(fingerprint, *entry, statistics);
    return statistics;
  });
}

std::vector<float> Calibration::finite_vector(const std::string& name, std::int64_t size) const {
  std::vector<float> values = read_floats(*tensors_.floats(name, {size}));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail_input(formatted("{}: the tensor {} is not finite", printable_path(file_->path()), quote(name)));
  }
  return values;
}

void Calibration::read_inputs(const std::string& prefix, const JsonField& model, Statistics& statistics) const {
  std::size_t index = 0;
  // Tensors could overlap, and so make a small file fill any memory.
  std::uint64_t held_bytes = 0;
  for (const JsonField& field : model.at("inputs").elements()) {
    const std::string stem = formatted("{}/inputs/{}/", prefix, index++);
    const std::int64_t depth = field.at("depth").integer(1, kDeepestInput);
    auto input = std::make_shared<InputStatistics>();
    input->rows = field.at("rows").integer(0, std::numeric_limits<std::int64_t>::max());
    if (input->rows == 0) continue;
    held_bytes += static_cast<std::uint64_t>(depth) * sizeof(float);
    if (held_bytes > file_->size()) field.fail("is larger than the file");

    input->energy = finite_vector(stem + "energy", depth);
    if (std::ranges::min(input->energy) < 0) field.fail("has a negative energy");
    input->reach = finite_vector(stem + "high", depth);
    const std::vector<float> lows = finite_vector(stem + "low", depth);
    std::ranges::transform(lows, input->reach, input->reach.begin(),
                           [](float low, float high) { return std::max(std::abs(low), std::abs(high)); });
    if (tensors_.has(stem + "hessian"))
      input->hessian = tensors_.floats(stem + "hessian", {depth * (depth + 1) / 2})->bytes;
    for (const JsonField& weight : field.at("weights").elements()) {
      statistics.inputs[unescaped(weight.string(), weight)] = input;
    }
  }
}

void Calibration::read_values(const std::string& prefix, const JsonField& model, Statistics& statistics) const {
  const std::vector<JsonField> values = model.at("values").elements();
  const std::vector<float> ends = read_floats(*tensors_.floats(prefix + "/ranges", {std::ssize(values), 2}));
  for (std::size_t index = 0; index < values.size(); ++index) {
    const ValueRange range{ends[2 * index], ends[2 * index + 1]};
    if (range.low <= range.high) statistics.ranges[unescaped(values[index].string(), values[index])] = range;
  }

  std::size_t index = 0;
  for (const JsonField& value : model.at("histograms").elements()) {
    const std::string name = unescaped(value.string(), value);
    if (const std::string means = formatted("{}/means/{}", prefix, index); tensors_.has(means)) {
      statistics.means[name] = tensors_.floats(means, {-1});
    }
    TensorPtr bins = tensors_.floats(formatted("{}/histograms/{}", prefix, index++), {-1, 2});
    if (bins->dims.front() > kMostBins) value.fail(formatted("has more than {} bins", kMostBins));
    statistics.histograms[name] = std::move(bins);
  }
}

}  // namespace onnxq
