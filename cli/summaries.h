// The reports as text for people.
#pragma once

#include <string>

#include "onnxq/onnxq.h"

namespace onnxq {

std::string summary_text(const QuantizeReport& report);
std::string summary_text(const OptimizeReport& report);
std::string summary_text(const InspectReport& report);

// A line for each warning. One that several variants or models share is given once.
std::string warnings_text(const QuantizeReport& report);
std::string warnings_text(const OptimizeReport& report);

}  // namespace onnxq
