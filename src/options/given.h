// Turns the options that a host was given by name into a verb's struct. Throws a usage Error that names the flag.
#pragma once

#include <span>
#include <string>

#include "onnxq/onnxq.h"
#include "options/member.h"

namespace onnxq {

struct GivenOption {
  std::string name;
  OptionValue value;  // A choice by its name. Any single value may also be text, such as "256MB" or "yes".
};

// A later option wins over an earlier one of its name.
QuantizeOptions quantize_options(std::span<const GivenOption> given);
OptimizeOptions optimize_options(std::span<const GivenOption> given);

}  // namespace onnxq
