// What the files of the extension module share.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/workers.h"
#include "onnxq/onnxq.h"
#include "platform/system_errors.h"

namespace onnxq {

namespace nb = nanobind;

// A str, bytes or path as the system spells it, which need not be UTF-8.
inline std::string system_text(nb::handle text) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(text.ptr(), static_cast<void*>(&encoded)) == 0) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

inline std::vector<std::string> system_texts(nb::handle texts) {
  std::vector<std::string> result;
  for (const nb::handle text : texts) result.push_back(system_text(text));
  return result;
}

inline nb::object python_text(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "surrogateescape");
}

inline nb::list python_texts(const std::vector<std::string>& texts) {
  nb::list result;
  for (const std::string& text : texts) result.append(python_text(text));
  return result;
}

// Lets Python's signal handlers run while the GIL is released, and keeps what they raise.
class Signals {
 public:
  // For the thread that released the GIL.
  bool raised() {
    if (raised_ || Clock::now() < next_look_) return raised_ != nullptr;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
    next_look_ = Clock::now() + kInterval;
    return raised_ != nullptr;
  }

  // For what a handler raised in Python code that the work called.
  void keep(std::exception_ptr raised) { raised_ = std::move(raised); }

  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  // Taking the GIL from a busy thread takes 5 ms.
  static constexpr std::chrono::milliseconds kInterval{50};

  Clock::time_point next_look_;
  std::exception_ptr raised_;
};

// Calls `work(signals)` without the GIL. What a signal handler raised meanwhile wins over its result and its error.
template <typename Work>
auto without_gil(const Work& work) {
  Signals signals;
  try {
    const nb::gil_scoped_release released;
    auto result = with_system_errors([&] { return work(signals); });
    signals.rethrow();
    return result;
  } catch (const Error& error) {
    signals.rethrow();
    const nb::object type = nb::module_::import_("onnxq.errors").attr("Error");
    PyErr_SetObject(type.ptr(), type(python_text(error.what()), python_text(error.hint())).ptr());
    throw nb::python_error();
  }
}

// As without_gil(), for `work(workers)`, which a signal cancels.
template <typename Work>
auto with_workers(const Work& work) {
  return without_gil([&](Signals& signals) {
    Workers workers(0, QuantizeOptions().memory, [&](std::uint64_t, std::uint64_t) { return !signals.raised(); });
    return work(workers);
  });
}

// Each adds the functions of the file of its name to the module.
void bind_measure(nb::module_& module);
void bind_repository(nb::module_& module);
void bind_verbs(nb::module_& module);

}  // namespace onnxq
