// The host's functions, and cli/system.h in terms of them.
#include "host.h"

#include <emscripten/em_js.h>

#include <cstdlib>
#include <memory>
#include <stdexcept>

#include "base/error.h"
#include "system.h"

// clang-format off
EM_JS_DEPS(host, "$UTF8ToString,$stringToNewUTF8");
EM_JS(char*, call_host, (const char* request), {
  return stringToNewUTF8(Module.answer(UTF8ToString(request)));
});
// clang-format on

namespace onnxq {

Json ask_host(std::string_view function, const Json& arguments) {
  const std::string request = json_text(Json::array({function, arguments}), 0);
  const std::unique_ptr<char, decltype(&std::free)> text(call_host(request.c_str()), &std::free);
  if (!text) throw std::bad_alloc();
  Json reply = Json::parse(text.get());
  if (!reply.contains("error")) return std::move(reply["result"]);

  const Json& error = reply.at("error");
  const auto kind = error.at("kind").get<std::string>();
  const auto message = error.at("message").get<std::string>();
  const auto hint = error.at("hint").get<std::string>();
  if (kind == "input") fail_input(message, hint);
  if (kind == "usage") fail_usage(message, hint);
  if (kind == "internal") throw std::runtime_error(message);
  throw Error(kind == "cancelled" ? Error::Kind::kCancelled : Error::Kind::kIo, message, hint);
}

Json error_json(std::string_view kind, std::string_view message, std::string_view hint) {
  return {{"kind", kind}, {"message", message}, {"hint", hint}};
}

bool write_text(std::FILE* stream, std::string_view text) {
  if (!text.empty()) ask_host("print", {stream == stdout ? "stdout" : "stderr", text});
  return true;
}

bool is_capable_terminal(std::FILE* /*stream*/) { return ask_host("hasTerminal").get<bool>(); }

bool python_has_package() { return false; }

void hand_over_to_python(std::span<const std::string> arguments) {
  hand_over_to_python(arguments, formatted("`onnxq {}`", arguments.front()), arguments.front());
}

void hand_over_to_python(std::span<const std::string> /*arguments*/, std::string_view what, std::string_view extra) {
  throw Error(Error::Kind::kIo, formatted("{} is in onnxq's Python package, not in the npm one", what),
              formatted("install that from the onnxq source folder: python3 -m pip install '.[{}]'", extra));
}

}  // namespace onnxq
