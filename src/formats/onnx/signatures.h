#pragma once

#include "base/named_source.h"

namespace onnxq {

// Throws an Error that says what the file is, if it is one of the things that people mistake for an ONNX model.
void reject_other_formats(const NamedSource& file);

// The same for a data file that is too short: only placeholders that failed downloads leave are looked for.
void reject_placeholders(const NamedSource& file);

}  // namespace onnxq
