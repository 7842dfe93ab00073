#include "graph/sketch.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "base/choices.h"
#include "base/text.h"
#include "encode/stored_values.h"
#include "graph/usage.h"

namespace onnxq {
namespace {

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  for (std::size_t at = text.find_first_not_of(separators); at < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, at), text.size());
    words.emplace_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return words;
}

std::string between(const std::string& text, char open, char close) {
  const std::size_t first = text.find(open) + 1;
  return text.substr(first, text.find(close, first) - first);
}

ElementType type_named(std::string_view name) {
  for (int number = 1; number <= 16; ++number) {
    if (element_name(ElementType{number}) == name) return ElementType{number};
  }
  return ElementType::kUndefined;
}

Dims integers(const std::vector<std::string>& words) {
  Dims numbers;
  for (const std::string& word : words) numbers.push_back(std::stoll(word));
  return numbers;
}

template <typename T>
TensorPtr filled(ElementType type, const Dims& dims, const std::vector<std::string>& words) {
  std::vector<T> values(Tensor{.dims = dims}.elements());
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::string& word = words[std::min(index, words.size() - 1)];
    values[index] = std::is_integral_v<T> ? static_cast<T>(std::stoll(word)) : static_cast<T>(std::stod(word));
  }
  return make_tensor(type, dims, std::as_bytes(std::span(values)));
}

Attribute attribute(const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  const std::string value = word.substr(name.size() + 1);
  if (value.front() == '[') return ints_attribute(name, integers(split(value, "[,]")));
  if (value.find('.') != std::string::npos) return float_attribute(name, std::stof(value));
  return int_attribute(name, std::stoll(value));
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lines_(split(text, ";\n")) {}

  // Stops at the end of the text, or after a line that closes the graph.
  void parse(Graph& graph, Values& values, std::map<std::string, ValueId> scope) {
    const auto define = [&](const std::string& name) { return scope[name] = values.declare(name); };
    while (next_ < lines_.size()) {
      const std::string line = lines_[next_++];
      const std::vector<std::string> words = split(line, " ,:=[(");
      if (words.empty()) continue;
      if (words[0] == "}") return;
      if (words[0] == "return") {
        for (const std::string& name : std::span(words).subspan(1)) graph.outputs.push_back({scope.at(name)});
      } else if (line.find(':') != std::string::npos) {
        ValueType type{.element = type_named(words[1]), .shape = std::vector<Dimension>()};
        for (const std::string& size : split(between(line, '[', ']'), ", "))
          type.shape->push_back(std::isdigit(size[0]) != 0 ? Dimension{std::stoll(size)} : Dimension{-1, size});
        graph.inputs.push_back({define(words[0]), type});
      } else if (line.find('(') == std::string::npos) {
        graph.initializers.push_back({define(words[0]), tensor(line, type_named(words[1]))});
      } else {
        Node node = call(line, scope);
        for (const char* name : {"then_branch", "else_branch"}) {
          if (!node.is("If")) break;
          node.attributes.push_back({.name = name, .type = Attribute::Type::kGraph});
          parse(node.attributes.back().graphs.emplace_back(), values, scope);
        }
        for (const std::string& name : split(line.substr(0, line.find('=')), ", "))
          node.outputs.push_back(define(name));
        graph.nodes.push_back(std::move(node));
      }
    }
  }

 private:
  static TensorPtr tensor(const std::string& line, ElementType type) {
    const Dims dims = integers(split(between(line, '[', ']'), ", "));
    const std::vector<std::string> words = split(line.substr(line.find(']') + 1), " ");
    if (type == ElementType::kInt64) return filled<std::int64_t>(type, dims, words);
    if (type == ElementType::kFloat) return filled<float>(type, dims, words);
    throw std::invalid_argument(line);
  }

  static Node call(const std::string& line, const std::map<std::string, ValueId>& scope) {
    Node node;
    node.op_type = split(between(line, '=', '('), " ").at(0);
    if (node.op_type.starts_with("ms.")) {
      node.op_type.erase(0, 3);
      node.domain = kMicrosoftDomain;
    }
    for (const std::string& name : split(between(line, '(', ')'), ", ")) node.inputs.push_back(scope.at(name));
    for (const std::string& word : split(line.substr(line.find(')') + 1), " {")) node.set(attribute(word));
    return node;
  }

  std::vector<std::string> lines_;
  std::size_t next_ = 0;
};

template <typename Numbers>
std::string listed(const Numbers& numbers, bool is_list) {
  std::vector<std::string> words;
  words.reserve(numbers.size());
  for (const auto number : numbers) words.push_back((std::ostringstream() << number).str());
  return is_list ? formatted("[{}]", joined(words, ",")) : words.at(0);
}

std::string formula(const ModelGraph& model, const Usage& usage, ValueId value) {
  if (const TensorPtr& tensor = usage.constant(value); tensor && tensor->elements() <= 8) {
    if (const auto numbers = small_integers(*tensor)) return listed(*numbers, tensor->rank() > 0);
    if (tensor->type == ElementType::kFloat) return listed(read_floats(*tensor), tensor->rank() > 0);
  }
  const Node* node = usage.producer(value);
  if (node == nullptr) return model.values.name(value);
  std::vector<std::string> parts;
  parts.reserve(node->inputs.size());
  for (const ValueId input : node->inputs) parts.push_back(formula(model, usage, input));
  for (const Attribute& attribute : node->attributes) {
    if (!attribute.floats.empty()) parts.push_back(attribute.name + "=" + listed(attribute.floats, false));
    if (!attribute.ints.empty())
      parts.push_back(attribute.name + "=" + listed(attribute.ints, attribute.type == Attribute::Type::kInts));
  }
  return formatted("{}({})", node->op_type, joined(parts));
}

}  // namespace

ModelGraph sketch(std::string_view text, std::int64_t opset) {
  ModelGraph model{.ir_version = 8};
  model.import_domain("", opset);
  Parser(text).parse(model.graph, model.values, {});
  return model;
}

std::string formula(const ModelGraph& model, std::string_view name) {
  return formula(model, Usage(model), model.values.find(name));
}

std::string operators(const ModelGraph& model) {
  std::vector<std::string> names;
  for_each_node(model.graph, [&](const Node& node) { names.push_back(node.op_type); });
  return joined(names, " ");
}

}  // namespace onnxq
