#include "calibrator.h"

#include <stdexcept>

namespace onnxq {
namespace {

nb::object python_path(const std::filesystem::path& path) {
  return nb::module_::import_("os").attr("fsdecode")(nb::bytes(path.string().c_str()));
}

std::string message_text(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "backslashreplace"));
  return {bytes.c_str(), bytes.size()};
}

// An onnxq.Error becomes an Error, and what a signal handler raised cancels the run.
template <typename Call>
auto with_gil(Signals& signals, const Call& call) {
  const nb::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (error.matches(nb::module_::import_("onnxq.errors").attr("Error"))) {
      throw Error(Error::Kind::kInput, message_text(error.value().attr("message")),
                  message_text(error.value().attr("hint")));
    }
    if (error.matches(PyExc_Exception)) throw std::runtime_error(error.what());
    signals.keep(std::current_exception());
    throw Error(Error::Kind::kCancelled, "cancelled");
  }
}

}  // namespace

std::filesystem::path PythonCalibrator::prepare(const SampleChoice& samples) {
  return with_gil(signals_, [&] {
    return system_text(object_.attr("prepare")(samples.data.empty() ? nb::none() : python_path(samples.data),
                                               samples.count ? nb::cast(*samples.count) : nb::none(),
                                               python_texts(samples.columns)));
  });
}

std::vector<std::string> PythonCalibrator::calibrate(const std::filesystem::path& input,
                                                     const std::filesystem::path& output,
                                                     const QuantizeOptions& options) {
  return with_gil(signals_, [&] {
    std::vector<std::string> warnings;
    for (const nb::handle warning : object_.attr("calibrate")(python_path(input), python_path(output), options.threads,
                                                              options.memory, needs_ranges(options)))
      warnings.push_back(message_text(warning));
    return warnings;
  });
}

}  // namespace onnxq
