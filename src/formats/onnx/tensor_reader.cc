#include "formats/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/signatures.h"
#include "formats/onnx/typed_data.h"
#include "graph/limits.h"

namespace onnxq {
namespace {

// Shapes, axes and scalars are read with the graph, since passes look at them and the window holds them anyway.
constexpr std::uint64_t kLargestInMemory = 256;

std::string label(const Tensor& tensor) {
  return tensor.name.empty() ? "an unnamed tensor" : "tensor " + quote(tensor.name);
}

std::string dims_text(const Tensor& tensor) {
  std::string text;
  for (const std::int64_t dim : tensor.dims) text += formatted("{}{}", text.empty() ? "" : ", ", dim);
  return "[" + text + "]";
}

void check_dims(const Tensor& tensor) {
  if (tensor.dims.size() > limits::kRank) {
    fail_damaged(
        formatted("{} has {} dimensions, and the limit of rank is {}", label(tensor), tensor.rank(), limits::kRank));
  }
  std::uint64_t count = 1;
  for (const std::int64_t dim : tensor.dims) {
    if (dim < 0) fail_damaged(formatted("{} has a negative dimension: {}", label(tensor), dims_text(tensor)));
    const auto product = checked_product(count, std::max<std::uint64_t>(dim, 1));
    if (!product || *product > limits::kElements) {
      fail_damaged(formatted("{} has dimensions {}, whose product overflows", label(tensor), dims_text(tensor)));
    }
    count = *product;
  }
}

std::optional<std::uint64_t> parse_count(const Tensor& tensor, const std::map<std::string, std::string>& entries,
                                         const std::string& key) {
  const auto found = entries.find(key);
  if (found == entries.end()) return std::nullopt;
  const std::string& text = found->second;
  std::int64_t count = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 0) {
    fail_damaged(
        formatted("{} has the external data {} {}, which is not a number of bytes", label(tensor), key, quote(text)));
  }
  return count;
}

void read_entry(Message entry, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  while (entry.next()) {
    if (entry.number() == field::entry::kKey) key = entry.text();
    if (entry.number() == field::entry::kValue) value = entry.text();
  }
  entries[key] = std::move(value);
}

}  // namespace

// Where a message keeps its values.
struct TensorReader::Storage {
  std::optional<ByteRange> raw;
  bool is_external = false;
  std::map<std::string, std::string> external;
  field::Number typed_number = 0;
  std::vector<ByteRange> typed_runs;  // Of neighbouring fields; one, unless messages were concatenated.
  std::uint64_t typed_field_count = 0;
  std::optional<ByteRange> last_packed;
};

void TensorReader::read_fields(Message& message, Tensor& tensor, Storage& storage) {
  while (message.next()) {
    switch (message.number()) {
      case field::tensor::kDims:
        message.append_integers(tensor.dims);
        break;
      case field::tensor::kType:
        tensor.type = static_cast<ElementType>(static_cast<std::int32_t>(message.integer()));
        break;
      case field::tensor::kName:
        tensor.name = message.text_keeping_empty(tensor.other_fields);
        break;
      case field::tensor::kRawData:
        storage.raw = message.payload();
        break;
      case field::tensor::kExternalData:
        read_entry(message.message("external data entry"), storage.external);
        break;
      case field::tensor::kLocation:
        storage.is_external = message.integer() == 1;
        if (!storage.is_external) message.keep(tensor.other_fields);
        break;
      case field::tensor::kFloatData:
      case field::tensor::kInt32Data:
      case field::tensor::kStringData:
      case field::tensor::kInt64Data:
      case field::tensor::kDoubleData:
      case field::tensor::kUint64Data:
        if (storage.typed_number != 0 && storage.typed_number != message.number()) {
          fail_damaged(formatted("the tensor at byte {} has data of two types", message.whole_field().begin));
        }
        storage.typed_number = message.number();
        ++storage.typed_field_count;
        if (message.wire_type() == WireType::length_delimited) storage.last_packed = message.payload();
        if (!storage.typed_runs.empty() && storage.typed_runs.back().end == message.whole_field().begin) {
          storage.typed_runs.back().end = message.whole_field().end;
        } else {
          message.source().charge(sizeof(ByteRange));
          storage.typed_runs.push_back(message.whole_field());
        }
        break;
      default:
        message.keep(tensor.other_fields);
    }
  }
}

BytesPtr TensorReader::inline_bytes(WireSource& source, ByteRange range) const {
  if (range.size() > kLargestInMemory) return source_bytes(file_, range.begin, range.size());
  std::string bytes;
  source.append(range, bytes);
  return memory_bytes(std::move(bytes));
}

BytesPtr TensorReader::external_bytes(const Tensor& tensor, const Storage& storage, std::uint64_t expected) {
  const auto location = storage.external.find("location");
  if (location == storage.external.end()) fail_damaged(label(tensor) + " has external data, but no location for it");
  NamedSourcePtr file = open_data_file_(location->second);

  const std::uint64_t offset = parse_count(tensor, storage.external, "offset").value_or(0);
  std::uint64_t length = parse_count(tensor, storage.external, "length").value_or(0);
  if (length == 0) length = bit_width(tensor.type) != 0 ? expected : file->size() - std::min(offset, file->size());
  if (offset + length > file->size()) {
    reject_placeholders(*file);
    fail_input(formatted("{} ends at byte {} of {}, but that file has only {} bytes", label(tensor), offset + length,
                         quote(location->second), file->size()),
               "the data file looks incomplete or truncated; download or export it again");
  }
  return source_bytes(std::move(file), offset, length);
}

void TensorReader::attach_typed_fields(WireSource& source, Tensor& tensor, const Storage& storage) const {
  const field::Number number = typed_field_of(tensor.type);
  if (number != 0 && storage.typed_number != 0 && storage.typed_number != number) {
    fail_damaged(
        formatted("{} is of type {}, but has the data of another type", label(tensor), element_name(tensor.type)));
  }
  if (storage.typed_runs.size() == 1) {
    tensor.typed_fields = inline_bytes(source, storage.typed_runs.front());
  } else {
    std::string fields;
    for (const ByteRange run : storage.typed_runs) source.append(run, fields);
    tensor.typed_fields = memory_bytes(std::move(fields));
  }
  if (bit_width(tensor.type) == 0) return;

  const bool is_fixed_width = number == field::tensor::kFloatData || number == field::tensor::kDoubleData;
  if (is_fixed_width && storage.typed_field_count == 1 && storage.last_packed) {
    tensor.bytes = inline_bytes(source, *storage.last_packed);
    return;
  }
  tensor.bytes = decode_typed_fields(tensor.typed_fields, tensor.type);
  if (tensor.bytes->size() <= kLargestInMemory) {
    std::string bytes(tensor.bytes->size(), '\0');
    tensor.bytes->read(0, std::as_writable_bytes(std::span(bytes)));
    tensor.bytes = memory_bytes(std::move(bytes));
  }
}

TensorPtr TensorReader::dense(Message message) {
  auto tensor = std::make_shared<Tensor>();
  Storage storage;
  read_fields(message, *tensor, storage);
  check_dims(*tensor);
  if (tensor->type <= ElementType::kUndefined) fail_damaged(label(*tensor) + " has no valid data type");

  const auto expected = static_cast<std::uint64_t>(ceil_div(tensor->elements() * bit_width(tensor->type), 8));
  if (storage.is_external) {
    tensor->bytes = external_bytes(*tensor, storage, expected);
  } else if (storage.raw && (storage.raw->size() != 0 || storage.typed_runs.empty())) {
    tensor->bytes = inline_bytes(message.source(), *storage.raw);
  } else {
    attach_typed_fields(message.source(), *tensor, storage);
  }
  if (bit_width(tensor->type) != 0 && tensor->bytes->size() != expected) {
    fail_damaged(formatted("{} has dimensions {} of {}, which need {} bytes, but its data has {}", label(*tensor),
                           dims_text(*tensor), element_name(tensor->type), expected, tensor->bytes->size()));
  }
  return tensor;
}

SparseTensor TensorReader::sparse(Message message) {
  SparseTensor tensor;
  while (message.next()) {
    if (message.number() == field::sparse_tensor::kValues) {
      tensor.values = dense(message.message("tensor"));
    } else if (message.number() == field::sparse_tensor::kIndices) {
      tensor.indices = dense(message.message("tensor"));
    } else {
      message.keep(tensor.other_fields);
    }
  }
  if (!tensor.values) fail_damaged("a sparse tensor has no values");
  return tensor;
}

}  // namespace onnxq
