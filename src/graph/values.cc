#include "graph/values.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace onnxq {
namespace {

constexpr std::size_t kLongestStem = 1024;
constexpr std::size_t kFewestSlots = 64;

std::uint32_t hash_of(std::string_view name) { return static_cast<std::uint32_t>(std::hash<std::string_view>()(name)); }

}  // namespace

Values::Values() : shared_(std::make_shared<Table>()) { own_.names.emplace_back(); }

const std::string& Values::name(ValueId value) const {
  const std::size_t shared = shared_->names.size();
  return value < shared ? shared_->names[value] : own_.names[value - shared];
}

ValueId Values::declare(std::string name) {
  const Slot slot{hash_of(name), static_cast<ValueId>(size())};
  if (const ValueId earliest = find(name, slot.hash); earliest != kAbsent) {
    own_.repeated.insert(earliest);
  } else {
    if (own_.slots.size() < 2 * own_.names.size() + 2) {
      const std::size_t slots = std::max(kFewestSlots, std::bit_ceil(2 * own_.names.size() + 2));
      for (const Slot used : std::exchange(own_.slots, std::vector<Slot>(slots))) {
        if (used.value != kAbsent) index(used);
      }
    }
    index(slot);
  }
  own_.names.push_back(std::move(name));
  return slot.value;
}

ValueId Values::invent(std::string_view hint) {
  // Many short nodes can each ask for a name like one huge name. The cut falls between two UTF-8 characters.
  std::size_t length = std::min(hint.size(), kLongestStem);
  while (length > 1 && length < hint.size() && (static_cast<unsigned char>(hint[length]) & 0xC0U) == 0x80) --length;
  const std::string stem(hint.substr(0, length));
  std::string name = stem;
  while (name.empty() || find(name) != kAbsent) name = stem + '_' + std::to_string(++last_suffix_[stem]);
  return declare(std::move(name));
}

ValueId Values::find(std::string_view name) const { return find(name, hash_of(name)); }

bool Values::shares_name(ValueId value) const {
  const ValueId earliest = find(name(value));
  return shared_->repeated.contains(earliest) || own_.repeated.contains(earliest);
}

void Values::share() {
  if (shared_->names.empty()) shared_ = std::make_shared<Table>(std::exchange(own_, {}));
}

ValueId Values::find(std::string_view name, std::uint32_t hash) const {
  for (const Table* table : {shared_.get(), &own_}) {
    if (table->slots.empty()) continue;
    const std::size_t mask = table->slots.size() - 1;
    for (std::size_t place = hash & mask; table->slots[place].value != kAbsent; place = (place + 1) & mask) {
      const Slot slot = table->slots[place];
      if (slot.hash == hash && this->name(slot.value) == name) return slot.value;
    }
  }
  return kAbsent;
}

void Values::index(Slot slot) {
  const std::size_t mask = own_.slots.size() - 1;
  std::size_t place = slot.hash & mask;
  while (own_.slots[place].value != kAbsent) place = (place + 1) & mask;
  own_.slots[place] = slot;
}

}  // namespace onnxq
