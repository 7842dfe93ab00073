#include "ir/values.h"

#include <algorithm>
#include <utility>

namespace onnxq {
namespace {

constexpr std::size_t kLongestStem = 1024;

}  // namespace

Values::Values() : shared_(std::make_shared<Table>()) { declare(""); }

const std::string& Values::name(ValueId value) const {
  const std::size_t shared = shared_->names.size();
  return value < shared ? shared_->names[value] : own_.names[value - shared];
}

ValueId Values::declare(std::string name) {
  ++own_.counts[name];
  own_.names.push_back(std::move(name));
  return static_cast<ValueId>(size() - 1);
}

ValueId Values::invent(std::string_view hint) {
  // Many short nodes can each ask for a name like one huge name. The cut falls between two UTF-8 characters.
  std::size_t length = std::min(hint.size(), kLongestStem);
  while (length > 1 && length < hint.size() && (static_cast<unsigned char>(hint[length]) & 0xC0U) == 0x80) --length;
  const std::string stem(hint.substr(0, length));
  std::string name = stem;
  while (count(name) != 0) name = stem + '_' + std::to_string(++last_suffix_[stem]);
  return declare(std::move(name));
}

void Values::share() {
  auto merged = std::make_shared<Table>(std::exchange(own_, {}));
  merged->names.insert(merged->names.begin(), shared_->names.begin(), shared_->names.end());
  for (const auto& [name, uses] : shared_->counts) merged->counts[name] += uses;
  shared_ = std::move(merged);
}

std::uint32_t Values::count(const std::string& name) const {
  std::uint32_t total = 0;
  for (const Table* table : {shared_.get(), &own_}) {
    if (const auto found = table->counts.find(name); found != table->counts.end()) total += found->second;
  }
  return total;
}

}  // namespace onnxq
