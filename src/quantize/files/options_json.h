// Options as the members of a JSON object, spelled alike in configs and recipes.
#pragma once

#include <span>
#include <string_view>

#include "formats/json/json_field.h"
#include "options/options.h"

namespace onnxq {

// Refuses any key of `object` that is neither an option of a config nor one of `other_keys` or, in any case,
// `choice_keys`.
ModeOptions read_options(const JsonField& object, std::span<const std::string_view> other_keys,
                         std::span<const std::string_view> choice_keys = {});
// Sets the options that are not open.
void write_options(const ModeOptions& options, Json& object);

// Replaces the settings that a recipe's `object` gives. Refuses any key that is neither one nor among `other_keys`.
void read_settings(const JsonField& object, std::span<const std::string_view> other_keys, Settings& settings);
// Sets all of them, whatever the mode, so that a replay depends on no default.
void write_settings(const Settings& settings, Json& object);

}  // namespace onnxq
