#include "formats/onnx/wire_reader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/error.h"
#include "graph/limits.h"

namespace onnxq {
namespace {

constexpr std::size_t kWindowBytes = std::size_t{32} << 10;
constexpr std::uint64_t kHighestFieldNumber = (1U << 29) - 1;
// Roughly what the graph holds for a text or a message besides its bytes.
constexpr std::uint64_t kTextOverhead = 32;
constexpr std::uint64_t kMessageOverhead = 128;
// Groups are obsolete, and protozero has no names for them, but an unknown field may still be one.
constexpr int kGroupStart = 3;
constexpr int kGroupEnd = 4;

}  // namespace

void fail_damaged(const std::string& what) {
  fail_input(what, "the file is damaged or is not an ONNX model; download or export it again");
}

std::string_view WireSource::view(std::uint64_t position, std::size_t size) {
  if (position < window_start_ || position + size > window_start_ + window_.size()) {
    window_.resize(std::min<std::uint64_t>(kWindowBytes, size_ - position));
    window_start_ = position;
    bytes_.read(position, std::as_writable_bytes(std::span(window_)));
  }
  return {window_.data() + (position - window_start_), size};
}

std::uint64_t WireSource::varint(std::uint64_t& position, std::uint64_t end) {
  const std::string_view bytes = view(position, std::min<std::uint64_t>(protozero::max_varint_length, end - position));
  const char* cursor = bytes.data();
  try {
    const std::uint64_t value = protozero::decode_varint(&cursor, bytes.data() + bytes.size());
    position += static_cast<std::uint64_t>(cursor - bytes.data());
    return value;
  } catch (const protozero::varint_too_long_exception&) {
    fail_damaged(formatted("the varint at byte {} is longer than any number", position));
  } catch (const protozero::end_of_buffer_exception&) {
    fail_overrun(position, end);
  }
}

std::uint64_t WireSource::fixed(std::uint64_t& position, std::uint64_t end, std::size_t width) {
  if (end - position < width) fail_overrun(position, end);
  std::uint64_t value = 0;
  std::memcpy(&value, view(position, width).data(), width);
  position += width;
  return value;
}

void WireSource::append(ByteRange range, std::string& out) {
  charge(range.size() + kTextOverhead);
  if (range.size() <= kWindowBytes) {
    out += view(range.begin, range.size());
    return;
  }
  out.resize(out.size() + range.size());
  bytes_.read(range.begin, std::as_writable_bytes(std::span(out).last(range.size())));
}

void WireSource::charge(std::uint64_t bytes) {
  charged_ += bytes;
  if (charged_ <= limits::kGraphBytes) return;
  fail_input(
      formatted("the graph, without its tensors, is larger than the limit of {}", human_bytes(limits::kGraphBytes)),
      "no real model is like that; the file is probably damaged");
}

void WireSource::fail_overrun(std::uint64_t position, std::uint64_t end) const {
  if (end == size_) {
    fail_input(formatted("the file is truncated: the field at byte {} runs past its end at byte {}", position, end),
               "the file looks incomplete, or is not an ONNX model; download or export it again");
  }
  fail_damaged(formatted("the field at byte {} has a length that runs past the end of its message", position));
}

void Message::read_field() {
  const std::uint64_t start = position_;
  const std::uint64_t tag = source_->varint(position_, end_);
  if (tag >> 3U == 0 || tag >> 3U > kHighestFieldNumber) {
    fail_damaged(formatted("the field of a {} at byte {} has the invalid field number {}", kind_, start, tag >> 3U));
  }
  if ((tag & 7U) > static_cast<std::uint64_t>(WireType::fixed32)) {
    fail_damaged(formatted("the field of a {} at byte {} has the invalid wire type {}", kind_, start, tag & 7U));
  }
  number_ = static_cast<std::uint32_t>(tag >> 3U);
  wire_type_ = static_cast<WireType>(tag & 7U);
  if (wire_type_ == WireType::fixed32 || wire_type_ == WireType::fixed64) {
    value_ = source_->fixed(position_, end_, wire_type_ == WireType::fixed32 ? 4 : 8);
  } else if (wire_type_ == WireType::varint) {
    value_ = source_->varint(position_, end_);
  } else if (wire_type_ == WireType::length_delimited) {
    value_ = source_->varint(position_, end_);
    if (value_ > end_ - position_) source_->fail_overrun(start, end_);
    position_ += value_;
  }
}

bool Message::next() {
  if (position_ == end_) return false;
  field_start_ = position_;
  read_field();
  const std::uint32_t number = number_;
  // A group ends up as one field with the wire type of its end mark, which no known field accepts.
  for (std::int64_t open_groups = 0;; read_field()) {
    if (static_cast<int>(wire_type_) == kGroupStart) ++open_groups;
    if (static_cast<int>(wire_type_) == kGroupEnd) --open_groups;
    if (open_groups == 0 && number_ == number) return true;
    if (open_groups <= 0 || position_ == end_) {
      fail_damaged(
          formatted("the field of a {} at byte {} has the wire type of a group, but is none", kind_, field_start_));
    }
  }
}

void Message::expect(WireType type) const {
  if (wire_type_ == type) return;
  fail_damaged(formatted("field {} of the {} at byte {} has wire type {}, where ONNX has {}", number_, kind_,
                         field_start_, static_cast<int>(wire_type_), static_cast<int>(type)));
}

std::int64_t Message::integer() const {
  expect(WireType::varint);
  return static_cast<std::int64_t>(value_);
}

float Message::real() const {
  expect(WireType::fixed32);
  return std::bit_cast<float>(static_cast<std::uint32_t>(value_));
}

ByteRange Message::payload() const {
  expect(WireType::length_delimited);
  return {position_ - value_, position_};
}

std::string Message::text() const {
  std::string result;
  source_->append(payload(), result);
  return result;
}

Message Message::message(const char* kind) const {
  source_->charge(kMessageOverhead);
  return {*source_, payload(), kind};
}

void Message::append_integers(std::vector<std::int64_t>& out) const {
  const bool packed = wire_type_ == WireType::length_delimited;
  source_->charge(sizeof(std::int64_t) * (packed ? value_ : 1));
  if (!packed) {
    out.push_back(integer());
    return;
  }
  for (ByteRange rest = payload(); rest.size() != 0;) {
    out.push_back(static_cast<std::int64_t>(source_->varint(rest.begin, rest.end)));
  }
}

void Message::append_reals(std::vector<float>& out) const {
  const bool packed = wire_type_ == WireType::length_delimited;
  source_->charge(packed ? value_ : sizeof(float));
  if (!packed) {
    out.push_back(real());
    return;
  }
  for (ByteRange rest = payload(); rest.size() != 0;) {
    out.push_back(
        std::bit_cast<float>(static_cast<std::uint32_t>(source_->fixed(rest.begin, rest.end, sizeof(float)))));
  }
}

void Message::keep(std::string& other_fields) const { source_->append(whole_field(), other_fields); }

std::string Message::text_keeping_empty(std::string& other_fields) const {
  if (payload().size() == 0) keep(other_fields);
  return text();
}

}  // namespace onnxq
