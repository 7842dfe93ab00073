// Spells ONNX files field by field, apart from the writer, so that a test can build what the writer would not.
#pragma once

#include <cstdint>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace onnxq::wire {

using Names = std::vector<std::string>;

inline std::string field(std::uint32_t number, const std::string& payload) {
  std::string out;
  protozero::pbf_writer(out).add_string(number, payload);
  return out;
}

inline std::string integer(std::uint32_t number, std::int64_t value) {
  std::string out;
  protozero::pbf_writer(out).add_int64(number, value);
  return out;
}

inline std::string fields(std::uint32_t number, const Names& payloads) {
  std::string out;
  for (const std::string& payload : payloads) out += field(number, payload);
  return out;
}

// The results of make(0), make(1) and so on, end to end.
template <typename Make>
std::string repeated(int count, const Make& make) {
  std::string out;
  for (int index = 0; index < count; ++index) out += make(std::to_string(index));
  return out;
}

// Fields of a node.
inline std::string attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + value);
}
inline std::string subgraph(const std::string& name, const std::string& graph) {
  return attribute(name, field(6, graph) + integer(20, 5));
}
inline std::string local() { return field(7, "local"); }

// Fields of a graph. The nodes of a function have the number 7.
inline std::string node(const std::string& op_type, const Names& inputs, const Names& outputs,
                        const std::string& rest = {}, std::uint32_t number = 1) {
  return field(number, fields(1, inputs) + fields(2, outputs) + field(4, op_type) + rest);
}
inline std::string float_type() { return field(1, integer(1, 1)); }
inline std::string input(const std::string& name, const std::string& type = float_type()) {
  return field(11, field(1, name) + field(2, type));
}
inline std::string output(const std::string& name) { return field(12, field(1, name) + field(2, float_type())); }
inline std::string tensor(int type, const std::vector<std::int64_t>& dims, const std::string& data) {
  std::string out;
  for (const std::int64_t dim : dims) out += integer(1, dim);
  return out + integer(2, type) + data;
}
// A float32 matrix of just the size that gets quantized.
inline std::string matrix() { return tensor(1, {32, 32}, field(9, std::string(4096, '='))); }
inline std::string initializer(const std::string& name, const std::string& content = matrix()) {
  return field(5, content + field(8, name));
}

// Fields of a model. A function maps "a" to "b".
inline std::string opset(const std::string& domain, int version, std::uint32_t number = 8) {
  return field(number, field(1, domain) + integer(2, version));
}
inline std::string function(const std::string& name, const std::string& body) {
  return field(25, field(1, name) + field(4, "a") + field(5, "b") + body + field(10, "local"));
}
// Its graph maps "x" to "y".
inline std::string model(const std::string& graph, const std::string& rest = {}) {
  return integer(1, 8) + field(7, graph + input("x") + output("y")) + opset("", 17) + rest;
}

}  // namespace onnxq::wire
