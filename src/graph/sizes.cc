#include "graph/sizes.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace onnxq {
namespace {

// These keep each operation quick, whatever a model computes.
constexpr std::size_t kMostTerms = 8;
constexpr std::size_t kMostFactors = 6;
// No axis is longer, and exporters write "to the end" as something larger.
constexpr std::int64_t kLongestAxis = std::int64_t{1} << 48;

}  // namespace

Sizes::Sizes() { polynomials_.push_back(&numbers_.emplace(Polynomial(), 0).first->first); }

Size Sizes::unknown(bool may_be_negative) {
  may_be_negative_.push_back(may_be_negative);
  return of(static_cast<Unknown>(may_be_negative_.size() - 1));
}

Size Sizes::intern(Polynomial terms) {
  std::ranges::sort(terms);
  Polynomial merged;
  for (Term& term : terms) {
    if (merged.empty() || merged.back().factors != term.factors) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().coefficient, term.coefficient, &merged.back().coefficient)) {
      return unknown_integer();
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Size size;
  if (!merged.empty() && merged.front().factors.empty()) {
    size.constant = merged.front().coefficient;
    merged.erase(merged.begin());
  }
  const auto is_long = [](const Term& term) { return term.factors.size() > kMostFactors; };
  if (merged.size() > kMostTerms || std::ranges::any_of(merged, is_long)) return unknown_integer();
  const auto [entry, is_new] = numbers_.try_emplace(std::move(merged), polynomials_.size());
  if (is_new) polynomials_.push_back(&entry->first);
  size.terms = entry->second;
  return size;
}

Sizes::Polynomial Sizes::all_terms(Size size) const {
  Polynomial all = *polynomials_[size.terms];
  if (size.constant != 0) all.push_back({{}, size.constant});
  return all;
}

Size Sizes::add(Size a, Size b) {
  if (a.is_fixed() || b.is_fixed()) {
    Size sum{0, a.terms + b.terms};
    return __builtin_add_overflow(a.constant, b.constant, &sum.constant) ? unknown_integer() : sum;
  }
  Polynomial sum = all_terms(a);
  std::ranges::move(all_terms(b), std::back_inserter(sum));
  return intern(std::move(sum));
}

Size Sizes::multiply(Size a, Size b) {
  if (a == Size{1} || b == Size{1}) return a == Size{1} ? b : a;
  if (Size fixed; a.is_fixed() && b.is_fixed())
    return __builtin_mul_overflow(a.constant, b.constant, &fixed.constant) ? unknown_integer() : fixed;
  Polynomial result;
  const Polynomial rights = all_terms(b);
  for (const Term& left : all_terms(a)) {
    for (const Term& right : rights) {
      Term& term = result.emplace_back();
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors));
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient)) return unknown_integer();
    }
  }
  return intern(std::move(result));
}

Size Sizes::product(std::span<const Size> factors) {
  Size result{1};
  for (const Size factor : factors) result = multiply(result, factor);
  return result;
}

std::optional<Size> Sizes::divide_exactly(Size a, Size b) {
  if (a == b) return Size{1};
  const Polynomial divisor = all_terms(b);
  if (divisor.size() != 1 || divisor[0].coefficient <= 0) return std::nullopt;
  Polynomial quotient;
  for (const Term& term : all_terms(a)) {
    if (term.coefficient % divisor[0].coefficient != 0 || !std::ranges::includes(term.factors, divisor[0].factors))
      return std::nullopt;
    Term& part = quotient.emplace_back(Term{{}, term.coefficient / divisor[0].coefficient});
    std::ranges::set_difference(term.factors, divisor[0].factors, std::back_inserter(part.factors));
  }
  return intern(std::move(quotient));
}

Size Sizes::divide(Size a, Size b) {
  if (b.is_fixed() && b.constant <= 0) return unknown_integer();
  if (a.is_fixed() && b.is_fixed()) return {a.constant / b.constant};
  if (const std::optional<Size> exact = divide_exactly(a, b)) return *exact;
  return apply(Function::kQuotient, a, b);
}

Size Sizes::least(Size a, Size b) {
  if (is_at_least(a, b)) return b;
  return is_at_least(b, a) ? a : apply(Function::kLeast, std::min(a, b), std::max(a, b));
}

Size Sizes::greatest(Size a, Size b) {
  if (is_at_least(a, b)) return a;
  return is_at_least(b, a) ? b : apply(Function::kGreatest, std::min(a, b), std::max(a, b));
}

Size Sizes::apply(Function function, Size a, Size b) {
  const auto [entry, is_new] = results_.try_emplace({function, a, b});
  if (!is_new) return entry->second;
  const int not_negative = (is_at_least(a, {}) ? 1 : 0) + (is_at_least(b, {}) ? 1 : 0);
  entry->second = unknown(not_negative < (function == Function::kGreatest ? 1 : 2));
  return entry->second;
}

Size Sizes::broadcast(Size a, Size b) {
  if (a == b || b == Size{1}) return a;
  if (a == Size{1} || b.is_fixed()) return b;
  if (a.is_fixed()) return a;
  std::vector<Size> members = broadcast_members(a);
  std::ranges::copy(broadcast_members(b), std::back_inserter(members));
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  if (members.size() > kMostTerms) return unknown();
  const auto [entry, is_new] = broadcasts_.try_emplace(members);
  if (is_new) broadcast_members_[entry->second = unknown()] = std::move(members);
  return entry->second;
}

std::vector<Size> Sizes::broadcast_members(Size size) const {
  const auto known = broadcast_members_.find(size);
  return known == broadcast_members_.end() ? std::vector{size} : known->second;
}

bool Sizes::is_at_least(Size a, Size b) {
  if (a.terms == b.terms) return a.constant >= b.constant;
  if (a.is_fixed() && a.constant > kLongestAxis && is_at_least(b, {})) return true;
  const Size difference = b == Size{} ? a : subtract(a, b);
  const auto may_be_negative = [&](Unknown factor) { return may_be_negative_[factor]; };
  return difference.constant >= 0 && std::ranges::all_of(terms(difference), [&](const Term& term) {
           return term.coefficient > 0 && std::ranges::none_of(term.factors, may_be_negative);
         });
}

std::optional<Sizes::Unknown> Sizes::as_unknown(Size size) const {
  const std::span<const Term> all = terms(size);
  if (size.constant != 0 || all.size() != 1 || all[0].coefficient != 1 || all[0].factors.size() != 1)
    return std::nullopt;
  return all[0].factors[0];
}

}  // namespace onnxq
