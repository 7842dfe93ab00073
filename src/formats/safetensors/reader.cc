#include "formats/safetensors/reader.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace onnxq {
namespace {

// The format's own limit.
constexpr std::uint64_t kLargestHeader = 100'000'000;
constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
constexpr std::string_view kMetadata = "__metadata__";

ElementType element_type(std::string_view dtype) {
  using enum ElementType;
  constexpr auto kTypes = std::to_array<std::pair<std::string_view, ElementType>>({{"F32", kFloat},
                                                                                   {"F16", kHalf},
                                                                                   {"BF16", kBfloat16},
                                                                                   {"F64", kDouble},
                                                                                   {"BOOL", kBool},
                                                                                   {"U8", kUint8},
                                                                                   {"I8", kInt8},
                                                                                   {"U16", kUint16},
                                                                                   {"I16", kInt16},
                                                                                   {"U32", kUint32},
                                                                                   {"I32", kInt32},
                                                                                   {"U64", kUint64},
                                                                                   {"I64", kInt64}});
  for (const auto& [name, type] : kTypes) {
    if (name == dtype) return type;
  }
  return kUndefined;
}

std::string read_header(const InputFile& file) {
  std::uint64_t size = 0;
  std::array<std::byte, sizeof(size) + 1> start{};
  if (file.size() >= start.size()) file.read(0, start);
  for (std::size_t byte = sizeof(size); byte-- > 0;) size = size << 8U | std::to_integer<std::uint64_t>(start[byte]);
  if (start.back() != std::byte{'{'} || size == 0 || size > kLargestHeader) {
    fail_input(formatted("{}: this is not a safetensors file", printable_path(file.path())));
  }
  if (size > file.size() - sizeof(size)) {
    fail_input(formatted("{}: the file ends inside its header", printable_path(file.path())));
  }
  std::string header(size, ' ');
  file.read(sizeof(size), std::as_writable_bytes(std::span(header)));
  return header;
}

}  // namespace

Safetensors::Safetensors(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {
  const std::string text = read_header(*file_);
  data_start_ = sizeof(std::uint64_t) + text.size();
  for (const JsonField& field : JsonField::parse(text, file_->path()).members()) entries_.emplace(field.key(), field);
}

const std::string* Safetensors::metadata(std::string_view key) const {
  const auto all = entries_.find(std::string(kMetadata));
  if (all == entries_.end() || !all->second.is_object()) return nullptr;
  const std::optional<JsonField> value = all->second.find(key);
  return value && value->is_string() ? &value->string() : nullptr;
}

TensorPtr Safetensors::floats(const std::string& name, const Dims& dims) const {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) {
    fail_input(formatted("{}: the tensor {} is missing", printable_path(file_->path()), quote(name)));
  }
  const JsonField& field = entry->second;
  if (const JsonField type = field.at("dtype"); type.string() != "F32") type.fail_wanting("\"F32\"");

  const std::vector<JsonField> shape = field.at("shape").elements();
  if (shape.size() != dims.size()) field.fail(formatted("must have {} dimensions", dims.size()));
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] >= 0 && shape[axis].integer(0, kLargest) != dims[axis])
      shape[axis].fail_wanting(std::to_string(dims[axis]));
  }
  return locate(field).tensor;
}

std::vector<TensorPtr> Safetensors::tensors() const {
  std::vector<Placed> all;
  for (const auto& [name, field] : entries_) {
    if (name != kMetadata) all.push_back(locate(field));
  }
  std::ranges::sort(all, {}, [](const Placed& one) { return std::tie(one.begin, one.end, one.tensor->name); });
  std::vector<TensorPtr> tensors;
  std::int64_t end = 0;
  for (const Placed& placed : all) {
    if (placed.begin < std::exchange(end, placed.end)) {
      fail_input(formatted("{}: the tensors {} and {} overlap", printable_path(file_->path()),
                           quote(tensors.back()->name), quote(placed.tensor->name)));
    }
    tensors.push_back(placed.tensor);
  }
  return tensors;
}

Safetensors::Placed Safetensors::locate(const JsonField& entry) const {
  const std::vector<JsonField> ends = entry.at("data_offsets").elements();
  if (ends.size() != 2) entry.fail("must have two data_offsets");
  const std::int64_t begin = ends[0].integer(0, kLargest);
  const std::int64_t end = ends[1].integer(begin, kLargest);
  if (std::cmp_greater(end, file_->size() - data_start_)) entry.fail("ends after the file does");

  auto tensor = std::make_shared<Tensor>();
  tensor->name = entry.key();
  tensor->type = element_type(entry.at("dtype").string());
  const std::int64_t width = bit_width(tensor->type) / 8;
  std::int64_t bytes = width;
  for (const JsonField& axis : entry.at("shape").elements()) {
    bytes *= tensor->dims.emplace_back(axis.integer(0, kLargest / std::max<std::int64_t>(bytes, 1)));
  }
  if (width > 0 && bytes != end - begin) entry.fail("has data_offsets that disagree with its shape");
  tensor->bytes =
      source_bytes(file_, data_start_ + static_cast<std::uint64_t>(begin), static_cast<std::uint64_t>(end - begin));
  return {std::move(tensor), begin, end};
}

}  // namespace onnxq
