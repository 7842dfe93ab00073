// Every option of `quantize` and `optimize`, declared once. The command line, Python, configs and recipes all take
// their names, types and ranges from here.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "options/member.h"
#include "options/options.h"

namespace onnxq {

struct Option {
  enum class Kind : std::uint8_t {
    kSwitch,  // Its flag takes no value, and turns the default round.
    kBoolean,
    kCount,
    kSize,  // In bytes.
    kChoice,
    kPath,
    kList,      // Of words. A later list replaces it.
    kRepeated,  // Of words, one for each use of its flag. A later list adds to it.
  };

  // The counts that an option takes.
  struct Range {
    int most = 0;
    bool (*allows)(std::int64_t) = nullptr;  // If not all from 0 to `most` will do.
    std::string wanted;                      // Follows "must be". Empty if there is no range.
    bool zero_is_open = false;
    bool may_be_none = false;  // A file's null says that there was none.
  };

  std::string_view name;  // The keyword in Python, and the key in files.
  std::string_view flag;  // With its short form, as in "-o,--output".
  Kind kind = Kind::kSwitch;
  std::string_view placeholder;
  std::string_view group = "Options";
  std::string help;
  std::vector<std::string_view> choices;  // In the order of their enum.
  std::string_view implied;               // What the flag means without a value; empty if it needs one.
  Range range;

  Member<QuantizeOptions> quantize;
  Member<OptimizeOptions> optimize;
  Member<Settings> setting;         // For an option that shapes a variant. Recipes record it.
  bool recipe_needs_it = false;     // Never for a new option: older recipes must still open.
  Member<ModeOptions> config;       // For a setting that quantize_config.json holds too.
  bool (*acts_on)(Mode) = nullptr;  // The modes in which such a setting has an effect; null for all.

  // "--output"
  std::string_view long_flag() const { return flag.substr(flag.rfind("--")); }
  bool allows(std::int64_t count) const {
    return count >= 0 && count <= range.most && (range.allows == nullptr || range.allows(count));
  }
};

// In the order of the keys in files.
std::span<const Option> all_options();

}  // namespace onnxq
