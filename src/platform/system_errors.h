#pragma once

#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "platform/file.h"

namespace onnxq {

// Calls `work`, and turns what the standard library throws for the system's refusals into the API's Error.
template <typename Work>
auto with_system_errors(const Work& work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail_io(error.path1().empty() ? "." : error.path1(), "use this path", error.code().value());
  } catch (const std::system_error& error) {
    throw Error(Error::Kind::kIo, formatted("the system refused a request: {}", printable(error.what())));
  }
}

}  // namespace onnxq
