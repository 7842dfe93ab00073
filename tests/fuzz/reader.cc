// A model that the reader accepts can be inspected and written, and what is written reads back as the same model.
#include "formats/onnx/reader.h"
#include "formats/json/json_field.h"
#include "formats/onnx/writer.h"
#include "onnxq/onnxq.h"
#include "support.h"

namespace onnxq::fuzz {
namespace {

std::string content(const Bytes& bytes) {
  std::string result(bytes.size(), '\0');
  bytes.read(0, std::as_writable_bytes(std::span(result)));
  return result;
}

std::string file_of(const ModelGraph& model) {
  const SerialisedModel serialised = serialise_model(model);
  std::string file;
  std::size_t copied = 0;
  for (const Hole& hole : serialised.holes) {
    file.append(serialised.skeleton, copied, hole.position - copied).append(content(*hole.bytes));
    copied = hole.position;
  }
  file.append(serialised.skeleton, copied);
  require(file.size() == serialised.size(), "a model has the size that was planned");
  return file;
}

// Found without the writer, so that it shows what that drops.
std::vector<std::string> outline(const ModelGraph& model) {
  std::vector<std::string> parts;
  for_each_node(model.graph, [&](const Node& node) {
    parts.insert(parts.end(), {node.domain, node.op_type, node.name});
    for (const ValueId input : node.inputs) parts.push_back(model.values.name(input));
    for (const ValueId output : node.outputs) parts.push_back(model.values.name(output));
    for (const Attribute& attribute : node.attributes) parts.push_back(attribute.name);
  });
  for_each_tensor(model, [&](const std::string& name, const Tensor& tensor) {
    parts.insert(parts.end(), {name, element_name(tensor.type), tensor.bytes ? content(*tensor.bytes) : ""});
    for (const std::int64_t dim : tensor.dims) parts.push_back(std::to_string(dim));
  });
  return parts;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::filesystem::path path = put_file("model.onnx", as_text(data, size));
  LoadedModel first;
  if (!accepts([&] { first = read_model(path); })) return 0;
  JsonField::parse(to_json(inspect(path)), "report.json");

  const std::string written = file_of(first.model);
  const LoadedModel second = read_model(put_file("written.onnx", written));
  require(outline(second.model) == outline(first.model), "writing keeps the nodes and the tensors");
  require(file_of(second.model) == written, "writing a written model changes nothing");
  return 0;
}

}  // namespace onnxq::fuzz
