// quantize, optimize and inspect, on paths or on models and sinks.
#include <nanobind/stl/string.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "binding.h"
#include "calibrating.h"
#include "io/output_folder.h"
#include "onnxq/onnxq.h"
#include "options/given.h"
#include "options/table.h"

namespace onnxq {
namespace {

// The bytes of a Python object, which are not copied.
class BufferSource final : public Source {
 public:
  explicit BufferSource(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nb::python_error();
  }
  ~BufferSource() override {
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(&view_);
  }
  BufferSource(const BufferSource&) = delete;
  BufferSource& operator=(const BufferSource&) = delete;

  std::uint64_t size() const override { return static_cast<std::uint64_t>(view_.len); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::copy_n(static_cast<const std::byte*>(view_.buf) + offset, out.size(), out.begin());
  }

 private:
  Py_buffer view_ = {};
};

SourcePtr source_of(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) != 0) return std::make_shared<const BufferSource>(object);
  const std::string path = system_text(object);
  return without_gil([&](Signals&) { return file_source(path); });
}

Model open_model(nb::handle file) {
  const std::string path = system_text(file);
  return without_gil([&](Signals&) { return Model(path); });
}

Model read_sources(nb::handle source, nb::handle name, const nb::dict& data_files) {
  const SourcePtr own = source_of(source);
  const std::string own_name = system_text(name);
  std::map<std::string, SourcePtr> data;
  for (const auto [location, file] : data_files) data[system_text(location)] = source_of(file);
  return without_gil([&](Signals&) { return Model(own, own_name, data); });
}

OptionValue value_of(nb::handle value) {
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::list>(value)) return system_texts(value);
  if (std::int64_t number = 0; nb::try_cast(value, number, /*convert=*/false)) return number;
  return system_text(nb::str(value));
}

std::vector<GivenOption> given_options(const nb::dict& options) {
  std::vector<GivenOption> given;
  for (const auto [name, value] : options) given.push_back({system_text(name), value_of(value)});
  return given;
}

template <typename Options, typename Report>
struct Verb {
  Options (*read_options)(std::span<const GivenOption>);
  Report (*on_paths)(const Options&);
  Report (*on_model)(const Model&, Sink&, const Options&);

  Options options(std::span<const GivenOption> given, Signals& signals) const {
    Options result = read_options(given);
    result.progress = [&signals](const Progress&) { return !signals.raised(); };
    return result;
  }

  nb::object run_on_paths(nb::handle input, const nb::dict& keywords) const {
    const std::string path = system_text(input);
    const std::vector<GivenOption> given = given_options(keywords);
    return python_text(without_gil([&](Signals& signals) {
      Options chosen = options(given, signals);
      chosen.input = path;
      return to_json(on_paths(chosen));
    }));
  }

  nb::tuple run_on_model(const Model& model, nb::handle folder, const nb::dict& keywords) const {
    const bool has_folder = !folder.is_none();
    const std::string path = has_folder ? system_text(folder) : std::string();
    const std::vector<GivenOption> given = given_options(keywords);
    MemorySink memory;
    const std::string report = without_gil([&](Signals& signals) {
      const Options chosen = options(given, signals);
      if (!has_folder || chosen.dry_run) return to_json(on_model(model, memory, chosen));
      // Unlike folder_sink(), this lets Ctrl-C end the wait for the folder.
      Workers waiting(1, 0, [&](std::uint64_t, std::uint64_t) { return !signals.raised(); });
      OutputFolder sink(path, waiting);
      return to_json(on_model(model, sink, chosen));
    });
    const nb::dict files;
    for (auto& [name, bytes] : memory.files()) {
      const std::string released = std::move(bytes);
      files[python_text(name)] = nb::bytes(released.data(), released.size());
    }
    return nb::make_tuple(python_text(report), files);
  }

  void bind(nb::module_& module, const std::string& name) const {
    using namespace nanobind::literals;
    module.def(name.c_str(),
               [*this](nb::handle input, const nb::dict& keywords) { return run_on_paths(input, keywords); });
    module.def((name + "_model").c_str(),
               [*this](const Model& model, nb::handle folder, const nb::dict& keywords) {
                 return run_on_model(model, folder, keywords);
               },
               "model"_a, "folder"_a.none(), "options"_a);
  }
};

bool run_check_for_calibrating(nb::handle input, const nb::dict& keywords) {
  const std::string path = system_text(input);
  const std::vector<GivenOption> given = given_options(keywords);
  return without_gil([&](Signals&) {
    QuantizeOptions options = quantize_options(given);
    options.input = path;
    check_for_calibrating(options);
    return needs_ranges(options);
  });
}

nb::object run_inspect(const Model& model) {
  return python_text(without_gil([&](Signals&) { return to_json(inspect(model)); }));
}

const char* python_kind(Option::Kind kind) {
  if (kind == Option::Kind::kSwitch) return "switch";
  if (kind == Option::Kind::kPath) return "path";
  return kind == Option::Kind::kList || kind == Option::Kind::kRepeated ? "list" : "value";
}

}  // namespace

void bind_verbs(nb::module_& module) {
  const nb::dict kinds;
  for (const Option& option : all_options()) kinds[python_text(option.name)] = python_kind(option.kind);
  module.attr("OPTION_KINDS") = kinds;

  nb::class_<Model>(module, "Model").def_static("open", open_model).def_static("read", read_sources);
  Verb<QuantizeOptions, QuantizeReport>{quantize_options, quantize, quantize}.bind(module, "quantize");
  Verb<OptimizeOptions, OptimizeReport>{optimize_options, optimize, optimize}.bind(module, "optimize");
  module.def("check_for_calibrating", run_check_for_calibrating);
  module.def("inspect", run_inspect);
}

}  // namespace onnxq
