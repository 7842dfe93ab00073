// What a model folder holds, and the graph work of `convert`.
#include "repository/repository.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "binding.h"
#include "formats/onnx/reader.h"
#include "io/data_files.h"
#include "quantize/files/ort_config.h"
#include "quantize/files/quantize_config.h"
#include "repository/file_kinds.h"
#include "repository/float_model.h"
#include "repository/inputs.h"
#include "repository/model_card.h"
#include "repository/new_repository.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

// Reads the model `file` of a folder whose files are wherever `fetch` puts them. For a thread without the GIL.
LoadedModel read_fetched(const std::string& file, nb::handle fetch) {
  const auto fetched = [&](const fs::path& name) {
    const nb::gil_scoped_acquire gil;
    return system_text(fetch(python_text(name.generic_string())));
  };
  return read_model(fetched(file), [&](const std::string& location) {
    fetched((fs::path(file).parent_path() / location).lexically_normal());
  });
}

nb::tuple to_python(const FoundModels& found) {
  const nb::dict paths;
  for (const InputModel& model : found.models) paths[python_text(model.name)] = python_text(model.path.string());
  return nb::make_tuple(paths, python_texts(found.notes));
}

nb::tuple run_find_models(nb::handle folder) {
  const std::string path = system_text(folder);
  return to_python(without_gil([&](Signals&) { return find_models(path); }));
}

nb::tuple run_choose_models(nb::handle files, nb::handle fetch) {
  const std::vector<std::string> names = system_texts(files);
  return to_python(without_gil([&](Signals&) {
    return choose_models(names, [&](const std::string& file) { return read_fetched(file, fetch).model; });
  }));
}

bool run_belongs_to_folder(nb::handle file, nb::handle folder) {
  const std::string path = system_text(file);
  const std::string root = system_text(folder);
  return without_gil([&](Signals&) { return belongs_to_folder(path, root); });
}

nb::tuple run_config_for_float_models(nb::handle root, bool variants_follow) {
  const std::string path = system_text(root);
  std::vector<std::string> warnings;
  const auto text = without_gil([&](Signals&) { return config_for_float_models(path, variants_follow, warnings); });
  return nb::make_tuple(text, python_texts(warnings));
}

void run_write_float_model(nb::handle files, nb::handle fetch, nb::handle output, bool tie_heads,
                           std::uint64_t max_file_size) {
  const std::vector<std::string> names = system_texts(files);
  const std::string path = system_text(output);
  with_workers([&](Workers& workers) {
    std::vector<LoadedModel> parts;
    parts.reserve(names.size());
    for (const std::string& name : names) parts.push_back(read_fetched(name, fetch));
    write_float_model(std::move(parts), path, tie_heads, max_file_size, workers);
    return true;
  });
}

nb::list run_models_in_config(nb::handle config) {
  const std::string path = system_text(config);
  const auto read = [&](Signals&) { return read_ort_config(path) ? QuantizeConfig() : read_config(path); };
  const QuantizeConfig found = without_gil(read);
  std::vector<std::string> names;
  for (const ConfigSection& section : found.sections) {
    for (const ConfigModel& model : section.models) names.push_back(model.name);
  }
  return python_texts(names);
}

bool run_is_companion(nb::handle name) { return is_companion(system_text(name)); }

bool run_lacks_tokenizer_json(nb::handle root) {
  const std::string path = system_text(root);
  return without_gil([&](Signals&) { return lacks_tokenizer_json(path); });
}

void run_check_holds_no_model(nb::handle folder) {
  const std::string path = system_text(folder);
  without_gil([&](Signals&) {
    check_holds_no_model(path);
    return true;
  });
}

FileTexts run_adapted_companions(nb::handle root) {
  const std::string path = system_text(root);
  return without_gil([&](Signals&) { return adapted_companions(path, /*joins_any_merges=*/true); });
}

std::string run_model_card(nb::handle folder, nb::handle base_model, std::map<std::string, std::uint64_t> bytes) {
  return model_card({.folder = system_text(folder), .base_model = system_text(base_model), .bytes = std::move(bytes)});
}

std::optional<std::string_view> run_dtype_of(nb::handle stem) {
  const std::optional<Dtype> dtype = dtype_of(system_text(stem));
  return dtype ? std::optional(dtype->name) : std::nullopt;
}

}  // namespace

void bind_repository(nb::module_& module) {
  using namespace nanobind::literals;
  const nb::dict dtypes;
  for (const Dtype& dtype : all_dtypes()) dtypes[python_text(dtype.suffix)] = dtype.name;
  module.attr("DTYPE_OF_SUFFIX") = dtypes;
  module.def("dtype_of", run_dtype_of);
  module.def("find_models", run_find_models);
  module.def("choose_models", run_choose_models);
  module.def("belongs_to_folder", run_belongs_to_folder);
  module.def("write_float_model", run_write_float_model, "files"_a, "fetch"_a, "output"_a, nb::kw_only(), "tie_heads"_a,
             "max_file_size"_a);
  module.def("is_companion", run_is_companion);
  module.def("lacks_tokenizer_json", run_lacks_tokenizer_json);
  module.def("check_holds_no_model", run_check_holds_no_model);
  module.def("adapted_companions", run_adapted_companions);
  module.def("model_card", run_model_card);
  module.def("models_in_config", run_models_in_config);
  module.def("config_for_float_models", run_config_for_float_models, "root"_a, nb::kw_only(), "variants_follow"_a);
}

}  // namespace onnxq
