#include "formats/onnx/writer.h"

#include <array>
#include <protozero/pbf_writer.hpp>
#include <string_view>
#include <utility>

#include "formats/onnx/fields.h"
#include "formats/onnx/value_types.h"

namespace onnxq {
namespace {

// Each message starts with its `other_fields`. Those may hold an empty name, and of two the later one counts.
class ModelWriter {
 public:
  ModelWriter(const ModelGraph& model, const PlaceTensor& place) : model_(model), place_(place) {}

  SerialisedModel write() && {
    if (model_.ir_version != 0) integer(field::model::kIrVersion, model_.ir_version);
    out_.skeleton += model_.other_fields;
    write_graph(field::model::kGraph, model_.graph);
    write_opsets(field::model::kOpset, model_.opsets);
    for (const Function& function : model_.functions) write_function(function);
    return std::move(out_);
  }

 private:
  protozero::pbf_writer fields() { return protozero::pbf_writer(out_.skeleton); }
  void integer(field::Number number, std::int64_t value) { fields().add_int64(number, value); }
  void text(field::Number number, const std::string& value) { fields().add_string(number, value); }
  void text_unless_empty(field::Number number, const std::string& value) {
    if (!value.empty()) text(number, value);
  }
  void name(field::Number number, ValueId value) { text(number, model_.values.name(value)); }

  // protozero's own nesting cannot count the bytes of holes, nor lengths of 4 GiB.
  template <typename Body>
  void nested(field::Number number, const Body& body) {
    protozero::add_varint_to_buffer(&out_.skeleton,
                                    number << 3U | static_cast<unsigned>(protozero::pbf_wire_type::length_delimited));
    const std::size_t start = out_.skeleton.size();
    const std::size_t first_hole = out_.holes.size();
    const std::uint64_t size_before = out_.size();
    body();
    std::array<char, protozero::max_varint_length> length{};
    const auto digits =
        static_cast<std::size_t>(protozero::add_varint_to_buffer(length.data(), out_.size() - size_before));
    out_.skeleton.insert(start, length.data(), digits);
    for (std::size_t hole = first_hole; hole < out_.holes.size(); ++hole) out_.holes[hole].position += digits;
  }

  void payload(Hole hole) {
    if (const std::string* bytes = hole.bytes ? hole.bytes->in_memory() : nullptr) {
      out_.skeleton += *bytes;
      return;
    }
    hole.position = out_.skeleton.size();
    out_.hole_bytes += hole.size;
    out_.holes.push_back(std::move(hole));
  }

  void write_external_entry(const std::string& key, const std::string& value) {
    nested(field::tensor::kExternalData, [&] {
      text(field::entry::kKey, key);
      text(field::entry::kValue, value);
    });
  }

  void write_tensor(field::Number number, const Tensor& tensor, const std::string& tensor_name, bool may_be_external) {
    const bool has_raw_form = tensor.bytes || tensor.encoder;
    const auto place = may_be_external && has_raw_form && place_ ? place_(tensor) : std::nullopt;
    nested(number, [&] {
      out_.skeleton += tensor.other_fields;
      for (const std::int64_t dim : tensor.dims) integer(field::tensor::kDims, dim);
      integer(field::tensor::kType, static_cast<std::int64_t>(tensor.type));
      text_unless_empty(field::tensor::kName, tensor_name);
      if (place) {
        write_external_entry("location", place->location);
        write_external_entry("offset", std::to_string(place->offset));
        write_external_entry("length", std::to_string(tensor.byte_size()));
        integer(field::tensor::kLocation, 1);
      } else if (tensor.typed_fields) {
        payload({.size = tensor.typed_fields->size(), .bytes = tensor.typed_fields});
      } else if (has_raw_form) {
        nested(field::tensor::kRawData, [&] {
          payload({.size = tensor.byte_size(), .bytes = tensor.bytes, .encoder = tensor.encoder, .part = tensor.part});
        });
      }
    });
  }

  void write_sparse(field::Number number, const SparseTensor& tensor, const std::string& tensor_name) {
    nested(number, [&] {
      out_.skeleton += tensor.other_fields;
      write_tensor(field::sparse_tensor::kValues, *tensor.values, tensor_name, false);
      if (tensor.indices) write_tensor(field::sparse_tensor::kIndices, *tensor.indices, tensor.indices->name, false);
    });
  }

  void write_attribute(field::Number number, const Attribute& attribute) {
    nested(number, [&] {
      out_.skeleton += attribute.other_fields;
      text(field::attribute::kName, attribute.name);
      text_unless_empty(field::attribute::kReference, attribute.reference);
      if (attribute.type == Attribute::Type::kUndefined) return;
      const field::Number value = field::attribute::kValueOfType[static_cast<std::size_t>(attribute.type)];
      for (const float item : attribute.floats) fields().add_float(value, item);
      for (const std::int64_t item : attribute.ints) integer(value, item);
      for (const std::string& item : attribute.strings) text(value, item);
      for (const TensorPtr& item : attribute.tensors) write_tensor(value, *item, item->name, true);
      for (const Graph& item : attribute.graphs) write_graph(value, item);
      for (const SparseTensor& item : attribute.sparse_tensors) write_sparse(value, item, item.values->name);
      for (const ValueType& item : attribute.types) text(value, value_type_wire(item));
      integer(field::attribute::kType, static_cast<std::int64_t>(attribute.type));
    });
  }

  void write_nodes(field::Number number, const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      nested(number, [&] {
        out_.skeleton += node.other_fields;
        for (const ValueId input : node.inputs) name(field::node::kInput, input);
        for (const ValueId output : node.outputs) name(field::node::kOutput, output);
        text_unless_empty(field::node::kName, node.name);
        text(field::node::kOpType, node.op_type);
        for (const Attribute& attribute : node.attributes) write_attribute(field::node::kAttribute, attribute);
        text_unless_empty(field::node::kDomain, node.domain);
        text_unless_empty(field::node::kOverload, node.overload);
      });
    }
  }

  void write_infos(field::Number number, const std::vector<ValueInfo>& infos) {
    for (const ValueInfo& info : infos) {
      nested(number, [&] {
        out_.skeleton += info.other_fields;
        name(field::value_info::kName, info.value);
        if (info.type) text(field::value_info::kType, value_type_wire(*info.type));
      });
    }
  }

  void write_graph(field::Number number, const Graph& graph) {
    nested(number, [&] {
      out_.skeleton += graph.other_fields;
      write_nodes(field::graph::kNode, graph.nodes);
      for (const Initializer& initializer : graph.initializers) {
        write_tensor(field::graph::kInitializer, *initializer.tensor, model_.values.name(initializer.value), true);
      }
      write_infos(field::graph::kInput, graph.inputs);
      write_infos(field::graph::kOutput, graph.outputs);
      write_infos(field::graph::kValueInfo, graph.value_info);
      for (const SparseInitializer& initializer : graph.sparse_initializers) {
        write_sparse(field::graph::kSparseInitializer, initializer.tensor, model_.values.name(initializer.value));
      }
    });
  }

  void write_opsets(field::Number number, const std::vector<OpsetImport>& opsets) {
    for (const OpsetImport& opset : opsets) {
      nested(number, [&] {
        out_.skeleton += opset.other_fields;
        text_unless_empty(field::opset::kDomain, opset.domain);
        integer(field::opset::kVersion, opset.version);
      });
    }
  }

  void write_function(const Function& function) {
    nested(field::model::kFunction, [&] {
      out_.skeleton += function.other_fields;
      text_unless_empty(field::function::kName, function.name);
      for (const ValueInfo& input : function.body.inputs) name(field::function::kInput, input.value);
      for (const ValueInfo& output : function.body.outputs) name(field::function::kOutput, output.value);
      write_nodes(field::function::kNode, function.body.nodes);
      write_opsets(field::function::kOpset, function.opsets);
      text_unless_empty(field::function::kDomain, function.domain);
      for (const Attribute& attribute : function.default_attributes) {
        write_attribute(field::function::kDefaultAttribute, attribute);
      }
      write_infos(field::function::kValueInfo, function.body.value_info);
      text_unless_empty(field::function::kOverload, function.overload);
    });
  }

  const ModelGraph& model_;
  const PlaceTensor& place_;
  SerialisedModel out_;
};

}  // namespace

SerialisedModel serialise_model(const ModelGraph& model, const PlaceTensor& place) {
  return ModelWriter(model, place).write();
}

}  // namespace onnxq
