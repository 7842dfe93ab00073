// Mutates a model field by field, so that lengths stay right and most inputs get past the reader.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <vector>

#include "support.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace onnxq::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

enum Kind : std::uint8_t {
  // Messages.
  kModel,
  kGraph,
  kNode,
  kAttribute,
  kTensor,
  kSparse,
  kInfo,
  kType,
  kTensorType,
  kList,
  kMap,
  kShape,
  kFunction,
  kFlat,
  // Other fields.
  kValueName,
  kOperator,
  kRawData,
  kOther,
};

struct Edge {
  Kind parent;
  std::uint32_t number;
  Kind kind;
};

// clang-format off
constexpr auto kSchema = std::to_array<Edge>({
    {kModel, 7, kGraph}, {kModel, 8, kFlat}, {kModel, 25, kFunction},
    {kGraph, 1, kNode}, {kGraph, 5, kTensor}, {kGraph, 11, kInfo}, {kGraph, 12, kInfo}, {kGraph, 13, kInfo},
    {kGraph, 15, kSparse},
    {kNode, 1, kValueName}, {kNode, 2, kValueName}, {kNode, 4, kOperator}, {kNode, 5, kAttribute},
    {kAttribute, 5, kTensor}, {kAttribute, 6, kGraph}, {kAttribute, 10, kTensor}, {kAttribute, 11, kGraph},
    {kAttribute, 14, kType}, {kAttribute, 22, kSparse},
    {kTensor, 8, kValueName}, {kTensor, 9, kRawData}, {kTensor, 13, kFlat},
    {kSparse, 1, kTensor}, {kSparse, 2, kTensor},
    {kInfo, 1, kValueName}, {kInfo, 2, kType},
    {kType, 1, kTensorType}, {kType, 4, kList}, {kType, 5, kMap}, {kType, 8, kTensorType}, {kType, 9, kList},
    {kTensorType, 2, kShape}, {kList, 1, kType}, {kMap, 2, kType}, {kShape, 1, kFlat},
    {kFunction, 4, kValueName}, {kFunction, 5, kValueName}, {kFunction, 7, kNode}, {kFunction, 9, kFlat},
    {kFunction, 11, kAttribute}, {kFunction, 12, kInfo},
});
// clang-format on

enum Domain : std::uint8_t { kOnnx, kMicrosoft };
struct Operator {
  Domain domain;
  const char* name;
  int since;
  const char* inputs;
  const char* outputs;
};
constexpr Operator kOperators[] = {
#include "graph/operator_table.inc"
};

using Integers = std::numeric_limits<std::int64_t>;
constexpr auto kIntegers = std::to_array<std::int64_t>(
    {-1, -2, -3, 0, 1, 1, 10, 1024, 1LL << 31, (1LL << 32) + 1, 1LL << 47, Integers::max(), Integers::min()});
using Floats = std::numeric_limits<float>;
constexpr auto kFloats = std::to_array<float>({0, 1, -1, 65504, 7e4F, -1e9F, 1e-9F, Floats::denorm_min(), Floats::max(),
                                               Floats::lowest(), Floats::infinity(), Floats::quiet_NaN()});

struct Field {
  Kind kind = kModel;
  std::uint32_t number = 0;
  Wire wire = Wire::length_delimited;
  std::uint64_t value = 0;
  std::string bytes;
  std::vector<Field> fields;

  bool is_message() const { return kind < kValueName; }
};

void parse(Field& message, std::string_view bytes) {
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    Field& field = message.fields.emplace_back(Field{kOther, reader.tag(), reader.wire_type()});
    if (field.wire == Wire::varint) field.value = reader.get_uint64();
    if (field.wire == Wire::fixed32) field.value = reader.get_fixed32();
    if (field.wire == Wire::fixed64) field.value = reader.get_fixed64();
    if (field.wire != Wire::length_delimited) continue;
    for (const Edge& edge : kSchema) {
      if (edge.parent == message.kind && edge.number == field.number) field.kind = edge.kind;
    }
    const protozero::data_view payload = reader.get_view();
    if (field.is_message()) {
      parse(field, {payload.data(), payload.size()});
    } else {
      field.bytes = payload.to_string();
    }
  }
}

// Without fields if the bytes are damaged.
Field parse_model(std::string_view bytes) {
  try {
    Field model;
    parse(model, bytes);
    return model;
  } catch (const protozero::exception&) {
    return {};
  }
}

std::string serialise(const Field& message) {
  std::string out;
  protozero::pbf_writer writer(out);
  for (const Field& field : message.fields) {
    if (field.wire == Wire::varint) writer.add_uint64(field.number, field.value);
    if (field.wire == Wire::fixed32) writer.add_fixed32(field.number, static_cast<std::uint32_t>(field.value));
    if (field.wire == Wire::fixed64) writer.add_fixed64(field.number, field.value);
    if (field.wire == Wire::length_delimited)
      writer.add_string(field.number, field.is_message() ? serialise(field) : field.bytes);
  }
  return out;
}

struct Place {
  Field* parent;
  Field* field;
};

void list_places(Field& message, std::vector<Place>& places) {
  for (Field& field : message.fields) {
    places.push_back({&message, &field});
    list_places(field, places);
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t end) { return random_() % end; }

  // Changes one field of `model`, at times with a part of `donor`, which may be the model itself.
  void mutate(Field& model, Field& donor) {
    std::vector<Place> places;
    list_places(model, places);
    if (places.empty()) return;
    const auto [parent, field] = pick(places);
    std::vector<Field>& siblings = parent->fields;
    const auto position = siblings.begin() + (field - siblings.data());
    const std::size_t choice = &model == &donor ? below(10) : 2 + below(3);
    if (choice == 0) {
      siblings.erase(position);
    } else if (choice == 1) {
      std::swap(*field, siblings[below(siblings.size())]);
    } else if (choice == 2) {
      // A field that another message of this kind has, such as an input or an attribute of another node.
      siblings.insert(position, borrow(donor, *field, [&](Place other) { return other.parent->kind == parent->kind; }));
    } else if (choice <= 4 || field->is_message()) {
      Field other = borrow(donor, *field, [&](Place other) {
        const bool same_slot = other.parent->kind == parent->kind && other.field->number == field->number;
        return other.field->kind == field->kind && (field->kind != kOther || same_slot);
      });
      other.number = field->number;
      *field = std::move(other);
    } else {
      change_value(model, *field);
    }
  }

 private:
  template <typename Items>
  auto pick(const Items& items) -> std::remove_cvref_t<decltype(items[0])> {
    return items[below(std::size(items))];
  }

  template <typename Suits>
  Field borrow(Field& donor, const Field& fallback, const Suits& suits) {
    std::vector<Place> places;
    list_places(donor, places);
    std::erase_if(places, [&](Place place) { return !suits(place); });
    return places.empty() ? fallback : *pick(places).field;
  }

  void change_value(Field& model, Field& field) {
    if (field.wire == Wire::varint) {
      const std::array<std::uint64_t, 3> values = {below(26), static_cast<std::uint64_t>(pick(kIntegers)),
                                                   field.value ^ (std::uint64_t{1} << below(32))};
      field.value = pick(values);
    } else if (field.wire != Wire::length_delimited) {
      field.value = std::bit_cast<std::uint32_t>(pick(kFloats));
    } else if (field.kind == kOperator) {
      field.bytes = pick(kOperators).name;
    } else if (field.kind == kValueName && below(8) != 0) {
      const auto is_name = [](Place other) { return other.field->kind == kValueName; };
      field.bytes = below(3) == 0 ? "" : borrow(model, field, is_name).bytes;
    } else if (field.kind == kRawData && field.bytes.size() >= sizeof(float)) {
      below(3) == 0 ? overwrite(field.bytes, pick(kIntegers)) : overwrite(field.bytes, pick(kFloats));
    } else {
      const std::size_t size = field.bytes.size();
      field.bytes.resize(size + 16);
      field.bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(field.bytes.data()), size, size + 16));
    }
  }

  // One element, or all of them.
  template <typename T>
  void overwrite(std::string& bytes, T value) {
    const std::size_t count = bytes.size() / sizeof value;
    const std::size_t only = below(2 * count + 1);
    for (std::size_t index = 0; index < count; ++index) {
      if (only >= count || only == index) std::memcpy(&bytes[index * sizeof value], &value, sizeof value);
    }
  }

  std::mt19937 random_;
};

// Zero if it does not fit.
std::size_t write_out(const Field& model, std::uint8_t* out, std::size_t max_size) {
  const std::string bytes = serialise(model);
  if (bytes.size() > max_size) return 0;
  std::ranges::copy(bytes, out);
  return bytes.size();
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  Mutator mutator(seed);
  Field model = mutator.below(8) == 0 ? Field() : parse_model(as_text(data, size));
  mutator.mutate(model, model);
  const std::size_t written = write_out(model, data, max_size);
  return written != 0 ? written : LLVMFuzzerMutate(data, size, max_size);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size, const std::uint8_t* other,
                                                 std::size_t other_size, std::uint8_t* out, std::size_t max_size,
                                                 unsigned seed) {
  Field model = parse_model(as_text(data, size));
  Field donor = parse_model(as_text(other, other_size));
  Mutator(seed).mutate(model, donor);
  return write_out(model, out, max_size);
}

}  // namespace onnxq::fuzz
