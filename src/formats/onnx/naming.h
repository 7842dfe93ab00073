#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>

namespace onnxq {

// Gives a new graph its name, which ONNX requires, or a new model its producer. Both are field 2 of their message.
inline void set_name(std::string& other_fields, const std::string& name) {
  protozero::pbf_writer(other_fields).add_string(2, name);
}

}  // namespace onnxq
