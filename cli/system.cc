#include "system.h"

#include <utility>

#include "base/error.h"

namespace onnxq {

void hand_over_to_python(std::span<const std::string> arguments) {
  hand_over_to_python(arguments, formatted("`onnxq {}`", arguments.front()), arguments.front());
}

void hand_over_to_python(std::span<const std::string> arguments, std::string_view what, std::string_view extra) {
  if (!python_has_package()) {
    throw Error(Error::Kind::kIo, formatted("{} needs the onnxq Python package, which {} cannot import", what, kPython),
                formatted("install it from the onnxq source folder: {} -m pip install '.[{}]'", kPython, extra));
  }
  std::vector<std::string> words = {kPython, "-m", "onnxq"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  become(std::move(words));
}

}  // namespace onnxq
