// Reaches a member of any type in a struct of options, so that one table can describe all of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace onnxq {

// An option that is left to the next source, or to its default.
using Open = std::monostate;
// A null pointer says that the option has no value on purpose. An enum is its number, and a path its text.
using OptionValue = std::variant<Open, std::nullptr_t, bool, std::int64_t, std::string, std::vector<std::string>>;

inline bool is_open(const OptionValue& value) { return std::holds_alternative<Open>(value); }
inline bool is_none(const OptionValue& value) { return std::holds_alternative<std::nullptr_t>(value); }

template <typename Owner>
class Member {
 public:
  using Setter = std::function<void(Owner&, const OptionValue&)>;

  Member() = default;
  // Not explicit, so that a row of the table reads as data.
  template <typename T>
  Member(T Owner::* member)
      : get_([member](const Owner& owner) { return to_value(owner.*member); }),
        set_([member](Owner& owner, const OptionValue& value) { from_value(value, owner.*member); }) {}
  // One that can only be set.
  explicit Member(Setter setter) : set_(std::move(setter)) {}

  // Whether Owner has such a member.
  explicit operator bool() const { return static_cast<bool>(set_); }
  OptionValue get(const Owner& owner) const { return get_(owner); }
  // Only an optional member can be opened, or set to none.
  void set(Owner& owner, const OptionValue& value) const { set_(owner, value); }

 private:
  template <typename T>
  static constexpr bool kIsOptional = requires(T value) { value.has_value(); };
  template <typename T>
  static constexpr bool kIsNumber = std::is_enum_v<T> || (std::is_integral_v<T> && !std::is_same_v<T, bool>);

  template <typename T>
  static OptionValue to_value(const T& member) {
    if constexpr (kIsOptional<T>) {
      if (!member) return Open();
      const OptionValue inner = to_value(*member);
      return is_open(inner) ? OptionValue(nullptr) : inner;
    } else if constexpr (kIsNumber<T>) {
      return static_cast<std::int64_t>(member);
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      return member.string();
    } else {
      return member;
    }
  }

  template <typename T>
  static void from_value(const OptionValue& value, T& member) {
    if constexpr (kIsOptional<T>) {
      member.reset();
      if (is_open(value) || (is_none(value) && !kIsOptional<typename T::value_type>)) return;
      from_value(value, member.emplace());
    } else if constexpr (kIsNumber<T>) {
      member = static_cast<T>(std::get<std::int64_t>(value));
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      member = std::get<std::string>(value);
    } else {
      member = std::get<T>(value);
    }
  }

  std::function<OptionValue(const Owner&)> get_;
  Setter set_;
};

}  // namespace onnxq
