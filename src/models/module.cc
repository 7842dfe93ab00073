#include "models/module.h"

#include <memory>
#include <utility>

namespace onnxq::models {

Module Module::operator[](std::string_view name) const {
  Module inner = *this;
  inner.prefix_.append(name).push_back('.');
  return inner;
}

Module Module::body(std::string_view name) const { return (*this)[name].exists() ? (*this)[name] : *this; }

std::string Module::node_name(std::string_view op_type) const {
  std::string name = "/" + prefix_ + std::string(op_type);
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (name[dot + 1] < '0' || name[dot + 1] > '9') name[dot] = '/';
  }
  return name;
}

TensorPtr Module::tensor(std::string_view name, const Dims& dims, std::vector<std::string> twins) const {
  if (twins.empty()) return tensors_->take(name_of(name), dims);
  twins.insert(twins.begin(), name_of(name));
  return tensors_->take_tied(twins, dims);
}

void Module::ignore(std::initializer_list<std::string_view> patterns) const {
  for (const std::string_view pattern : patterns) tensors_->ignore({name_of(pattern)});
}

TensorPtr viewed_as(const TensorPtr& tensor, Dims dims, std::string_view suffix) {
  auto view = std::make_shared<Tensor>(*tensor);
  view->dims = std::move(dims);
  view->name += suffix;
  return view;
}

}  // namespace onnxq::models
