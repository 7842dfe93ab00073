// Arithmetic on sizes that are not known until the model runs.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

namespace onnxq {

// A polynomial in unknowns. Sizes that compare equal are equal in every run; others may or may not be.
struct Size {
  std::int64_t constant = 0;
  std::uint32_t terms = 0;  // Names the rest of the polynomial in its Sizes. Zero for none.

  bool is_fixed() const { return terms == 0; }
  auto operator<=>(const Size&) const = default;
};

// Makes and combines the sizes of one model. A result that would overflow or grow large is a new unknown.
class Sizes {
 public:
  using Unknown = std::uint32_t;
  struct Term {
    std::vector<Unknown> factors;  // In rising order.
    std::int64_t coefficient = 0;

    auto operator<=>(const Term&) const = default;
  };

  Sizes();

  // The size of some axis, so not negative.
  Size unknown() { return unknown(false); }
  Size unknown_integer() { return unknown(true); }
  Size of(Unknown unknown) { return intern({{{unknown}, 1}}); }

  Size add(Size a, Size b);
  Size subtract(Size a, Size b) { return add(a, multiply(b, Size{-1})); }
  Size multiply(Size a, Size b);
  Size product(std::span<const Size> factors);
  // Rounds towards zero.
  Size divide(Size a, Size b);
  Size least(Size a, Size b);
  Size greatest(Size a, Size b);
  // Of two axes that broadcast with each other.
  Size broadcast(Size a, Size b);

  // Whether a >= b in every run.
  bool is_at_least(Size a, Size b);
  std::span<const Term> terms(Size size) const { return *polynomials_[size.terms]; }
  // The sizes that were broadcast to give this one, or itself.
  std::vector<Size> broadcast_members(Size size) const;
  // Empty unless the size is one unknown and no more.
  std::optional<Unknown> as_unknown(Size size) const;

 private:
  enum class Function : std::uint8_t { kQuotient, kLeast, kGreatest };
  using Polynomial = std::vector<Term>;

  Size unknown(bool may_be_negative);
  Size intern(Polynomial terms);
  Polynomial all_terms(Size size) const;
  std::optional<Size> divide_exactly(Size a, Size b);
  // The same unknown for the same arguments.
  Size apply(Function function, Size a, Size b);

  std::vector<bool> may_be_negative_;
  std::map<Polynomial, std::uint32_t> numbers_;
  std::vector<const Polynomial*> polynomials_;
  std::map<std::tuple<Function, Size, Size>, Size> results_;
  std::map<std::vector<Size>, Size> broadcasts_;
  std::map<Size, std::vector<Size>> broadcast_members_;
};

}  // namespace onnxq
