// ModeOptions as the members of a JSON object, spelled alike in configs and recipes.
#pragma once

#include <span>
#include <string_view>

#include "formats/json/json_field.h"
#include "options/options.h"

namespace onnxq {

// Refuses any key of `object` that is neither an option nor one of `other_keys` or, in any case, `choice_keys`.
ModeOptions read_options(const JsonField& object, std::span<const std::string_view> other_keys,
                         std::span<const std::string_view> choice_keys = {});

// Sets the options that are not open.
void write_options(const ModeOptions& options, Json& object);

}  // namespace onnxq
