// Reads protobuf through a small window, so that a message may be of any size and its large fields are skipped unread.
// protozero decodes the numbers. Lengths and wire types are checked here, as its own reader wraps lengths of 4 GiB and
// checks wire types only in debug builds.
#pragma once

#include <cstdint>
#include <protozero/types.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/bytes.h"

namespace onnxq {

using WireType = protozero::pbf_wire_type;

struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t size() const { return end - begin; }
};

[[noreturn]] void fail_damaged(const std::string& what);

class WireSource {
 public:
  explicit WireSource(const Bytes& bytes) : bytes_(bytes), size_(bytes.size()) {}

  std::uint64_t size() const { return size_; }
  // These read at `position`, which they advance, and throw if the number does not end by `end`.
  std::uint64_t varint(std::uint64_t& position, std::uint64_t end);
  std::uint64_t fixed(std::uint64_t& position, std::uint64_t end, std::size_t width);
  void append(ByteRange range, std::string& out);

  // Counts memory that the caller keeps, and throws past the limit.
  void charge(std::uint64_t bytes);
  [[noreturn]] void fail_overrun(std::uint64_t position, std::uint64_t end) const;

 private:
  std::string_view view(std::uint64_t position, std::size_t size);

  const Bytes& bytes_;
  std::uint64_t size_;
  std::string window_;
  std::uint64_t window_start_ = 0;
  std::uint64_t charged_ = 0;
};

// A cursor over the fields of one message. A copy starts where the original stands.
class Message {
 public:
  // `kind` names the message in errors.
  Message(WireSource& source, ByteRange range, const char* kind)
      : source_(&source), position_(range.begin), end_(range.end), kind_(kind) {}

  // Moves to the next field; false at the end.
  bool next();

  std::uint32_t number() const { return number_; }
  WireType wire_type() const { return wire_type_; }
  ByteRange whole_field() const { return {field_start_, position_}; }
  WireSource& source() const { return *source_; }

  // The current field's value. These throw if it has another wire type.
  std::int64_t integer() const;
  float real() const;
  std::string text() const;
  ByteRange payload() const;
  Message message(const char* kind) const;
  // For a repeated field, packed or not.
  void append_integers(std::vector<std::int64_t>& out) const;
  void append_reals(std::vector<float>& out) const;

  // Appends the field, tag and all, to `other_fields`.
  void keep(std::string& other_fields) const;
  // As text(), but an empty text is also kept, since the writer leaves those out.
  std::string text_keeping_empty(std::string& other_fields) const;

 private:
  void read_field();
  void expect(WireType type) const;

  WireSource* source_;
  std::uint64_t position_;
  std::uint64_t end_;
  const char* kind_;
  std::uint64_t field_start_ = 0;
  std::uint32_t number_ = 0;
  WireType wire_type_ = WireType::unknown;
  std::uint64_t value_ = 0;  // The number, or the length of the payload.
};

}  // namespace onnxq
