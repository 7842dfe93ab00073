#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace onnxq {

// Identifies a value across the whole model, so passes never resolve names or scopes. Ids are dense: facts about
// values go in vectors of Values::size(). Id 0 is the absent optional input or output.
using ValueId = std::uint32_t;
inline constexpr ValueId kAbsent = 0;

// The names of a model's values, in all of its graphs and functions.
class Values {
 public:
  Values();

  std::size_t size() const { return shared_->names.size() + own_.names.size(); }
  // The reference lasts until this object is next changed.
  const std::string& name(ValueId value) const;

  // A new value with exactly this name, which another scope may use too.
  ValueId declare(std::string name);
  // A new value with a name that no scope uses: `hint` itself if that is free, else `hint` and a number.
  ValueId invent(std::string_view hint);
  // The earliest value of this name, or kAbsent.
  ValueId find(std::string_view name) const;
  // Whether another value has the same name, so that this one may not move to an outer scope.
  bool shares_name(ValueId value) const;

  // Makes later copies of this object cheap: they share the names that exist at the first call.
  void share();

 private:
  struct Slot {
    std::uint32_t hash = 0;
    ValueId value = kAbsent;
  };

  struct Table {
    std::vector<std::string> names;
    // The earliest value of each name, by open addressing. With a node-based map, cache misses on names took half the
    // time of a large graph.
    std::vector<Slot> slots;
    std::unordered_set<ValueId> repeated;  // Those of them whose name a later value has too.
  };

  ValueId find(std::string_view name, std::uint32_t hash) const;
  void index(Slot slot);

  std::shared_ptr<const Table> shared_;
  Table own_;
  std::unordered_map<std::string, std::uint32_t> last_suffix_;
};

}  // namespace onnxq
