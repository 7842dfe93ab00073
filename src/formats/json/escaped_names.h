// JSON cannot hold every name that a model can. So bytes that are not printable are spelled %XX, and so is '%'.
#pragma once

#include <string>
#include <string_view>

#include "formats/json/json_field.h"

namespace onnxq {

std::string escaped(std::string_view name);
// Blames `field` for a wrong spelling.
std::string unescaped(const std::string& text, const JsonField& field);

}  // namespace onnxq
