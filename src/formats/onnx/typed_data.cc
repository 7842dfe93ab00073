#include "formats/onnx/typed_data.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/onnx/wire_reader.h"

namespace onnxq {
namespace {

// A place in a run of fields, each of which holds one value or a packed list.
struct Cursor {
  std::uint64_t position = 0;
  std::uint64_t list_end = 0;
};

class TypedBytes final : public Bytes {
 public:
  TypedBytes(BytesPtr fields, ElementType type) : fields_(std::move(fields)) {
    const field::Number number = typed_field_of(type);
    if (number == field::tensor::kFloatData) {
      wire_type_ = WireType::fixed32;
      width_ = sizeof(float);
    } else if (number == field::tensor::kDoubleData) {
      wire_type_ = WireType::fixed64;
      width_ = sizeof(double);
    } else {
      width_ = static_cast<std::size_t>(std::max(1, bit_width(type) / 8));  // Narrower types come packed in bytes.
    }

    WireSource source(*fields_);
    for (Cursor cursor; find_value(source, cursor); ++count_) {
      if (count_ % kValuesPerMark == 0) marks_.push_back(cursor);
      take_value(source, cursor);
    }
  }

  std::uint64_t size() const override { return count_ * width_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (out.empty()) return;
    WireSource source(*fields_);
    Cursor cursor = marks_[offset / width_ / kValuesPerMark];
    for (std::uint64_t skip = offset % (width_ * kValuesPerMark); !out.empty();) {
      if (!find_value(source, cursor)) fail_damaged("a tensor's values changed while they were being read");
      const std::uint64_t value = take_value(source, cursor);
      const std::size_t skipped = std::min<std::uint64_t>(skip, width_);
      const std::size_t taken = std::min(width_ - skipped, out.size());
      std::ranges::copy(std::as_bytes(std::span(&value, 1)).subspan(skipped, taken), out.begin());
      skip -= skipped;
      out = out.subspan(taken);
    }
  }

 private:
  static constexpr std::uint64_t kValuesPerMark = 4096;

  // Moves past tags to the start of a value; false at the end.
  bool find_value(WireSource& source, Cursor& cursor) const {
    while (cursor.position >= cursor.list_end) {
      if (cursor.position == source.size()) return false;
      Message field(source, {cursor.position, source.size()}, "tensor");
      field.next();
      cursor.list_end = field.whole_field().end;
      if (field.wire_type() == wire_type_) {
        source.varint(cursor.position, cursor.list_end);
      } else {
        cursor.position = field.payload().begin;
      }
    }
    return true;
  }

  std::uint64_t take_value(WireSource& source, Cursor& cursor) const {
    return wire_type_ == WireType::varint ? source.varint(cursor.position, cursor.list_end)
                                          : source.fixed(cursor.position, cursor.list_end, width_);
  }

  BytesPtr fields_;
  WireType wire_type_ = WireType::varint;
  std::size_t width_ = 0;
  std::uint64_t count_ = 0;
  std::vector<Cursor> marks_;  // Where every kValuesPerMark-th value starts.
};

}  // namespace

field::Number typed_field_of(ElementType type) {
  switch (type) {
    case ElementType::kFloat:
    case ElementType::kComplex64:
      return field::tensor::kFloatData;
    case ElementType::kDouble:
    case ElementType::kComplex128:
      return field::tensor::kDoubleData;
    case ElementType::kInt64:
      return field::tensor::kInt64Data;
    case ElementType::kUint32:
    case ElementType::kUint64:
      return field::tensor::kUint64Data;
    case ElementType::kString:
      return field::tensor::kStringData;
    default:
      return bit_width(type) != 0 ? field::tensor::kInt32Data : 0;
  }
}

BytesPtr decode_typed_fields(BytesPtr fields, ElementType type) {
  return std::make_shared<TypedBytes>(std::move(fields), type);
}

}  // namespace onnxq
