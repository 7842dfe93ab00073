// What the core asks of JavaScript. npm/src/core.ts is the other side.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "formats/json/json.h"

namespace onnxq {

// Calls a function of the host and returns its result. Throws what that threw, as an Error.
Json ask_host(std::string_view function, const Json& arguments = Json::array());

// The "error" of a reply, in either direction.
Json error_json(std::string_view kind, std::string_view message, std::string_view hint);

}  // namespace onnxq
