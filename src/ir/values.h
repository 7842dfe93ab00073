#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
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
  // Whether another value has the same name, so that this one may not move to an outer scope.
  bool shares_name(ValueId value) const { return count(name(value)) > 1; }

  // Makes later copies of this object cheap: they share the names that exist now.
  void share();

 private:
  struct Table {
    std::vector<std::string> names;
    std::unordered_map<std::string, std::uint32_t> counts;
  };

  std::uint32_t count(const std::string& name) const;

  std::shared_ptr<const Table> shared_;
  Table own_;
  std::unordered_map<std::string, std::uint32_t> last_suffix_;
};

}  // namespace onnxq
