#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "calibrating.h"
#include "onnxq/onnxq.h"
#include "run/convert.h"

namespace onnxq {

struct QuantizeCommand {
  QuantizeOptions options;
  bool json = false;
  std::optional<SampleChoice> calibrate;
  std::vector<std::string> arguments;  // With the verb.
};

struct OptimizeCommand {
  OptimizeOptions options;
  bool json = false;
};

struct InspectCommand {
  std::filesystem::path model;
  bool json = false;
};

struct ConvertCommand {
  ConvertOptions options;
  bool json = false;
  std::optional<SampleChoice> calibrate;
  std::optional<std::string> revision;
  bool asks_for_export = false;
  bool needs_python = false;           // For a download, or an export that was asked for.
  std::vector<std::string> arguments;  // With the verb.
};

// A verb that the Python package provides, with its arguments.
struct PythonCommand {
  std::vector<std::string> arguments;
};

// Help, or the version.
struct PrintCommand {
  std::string text;
};

using Command =
    std::variant<PrintCommand, QuantizeCommand, OptimizeCommand, InspectCommand, ConvertCommand, PythonCommand>;

// Throws a usage Error.
Command parse_arguments(std::span<const std::string> arguments);

}  // namespace onnxq
