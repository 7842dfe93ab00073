// The only file that sees CLI11. Each flag is declared once, with its help and its effect.
#include "arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "base/choices.h"
#include "base/error.h"
#include "kernels/simd.h"
#include "options/options.h"
#include "options/target.h"
#include "values.h"

namespace onnxq {
namespace {

using Words = std::vector<std::string>;

constexpr auto kVerbs =
    std::to_array<std::string_view>({"quantize", "optimize", "inspect", "verify", "convert", "calibrate", "tune"});

constexpr std::string_view kOverview = R"(onnxq quantizes ONNX models for ONNX Runtime and Transformers.js.

Usage:
  onnxq quantize INPUT [-o DIR] [--modes q8 q4 ...]   write smaller variants of a model, a folder or a repository
  onnxq optimize INPUT [-o OUTPUT]                    write the float model with a simpler, fused graph
  onnxq inspect MODEL                                 show a model's inputs, outputs, operators and bytes
  onnxq verify FLOAT [QUANTIZED ...]                  measure variants against the float model (Python package)
  onnxq convert MODEL_ID -o DIR                       make a Transformers.js repository (Python package)
  onnxq calibrate INPUT [--data PATH] -o STATS        record statistics for `quantize --calibration` (Python package)
  onnxq tune INPUT --max-size 80MB -o DIR             find the best model within a size or an error (Python package)
  onnxq --version

`onnxq VERB --help` lists a verb's options.
)";

// Declares flags whose effects happen in the order of the command line, so that the last repeat wins.
class Flags {
 public:
  using Effect = std::function<void(std::string_view flag, const std::string& word)>;

  explicit Flags(CLI::App& app) : app_(&app) {}

  void group(std::string title) { group_ = std::move(title); }

  CLI::Option* list(const std::string& names, const std::string& placeholder, const std::string& help,
                    std::function<void(const Words&)> effect) {
    const auto callback = [effect = std::move(effect)](const Words& words) {
      effect(words);
      return true;
    };
    return app_->add_option(names, CLI::callback_t(callback), help)
        ->option_text(placeholder)
        ->expected(1, -1)
        ->allow_extra_args()
        ->trigger_on_parse()
        ->group(group_);
  }

  CLI::Option* value(const std::string& names, const std::string& placeholder, const std::string& help, Effect effect) {
    const std::string flag = names.substr(names.rfind("--"));
    return list(names, placeholder, help,
                [flag, effect = std::move(effect)](const Words& words) { effect(flag, words.back()); })
        ->expected(1)
        ->allow_extra_args(false);
  }

  void path(const std::string& names, const std::string& placeholder, const std::string& help,
            std::filesystem::path& target) {
    value(names, placeholder, help, [&target](std::string_view flag, const std::string& word) {
      if (word.empty()) fail_usage(formatted("{} takes a path, but was given an empty one", flag));
      target = word;
    });
  }

  void boolean(const std::string& name, const std::string& help, std::optional<bool>& target) {
    value(name, "[BOOL]", help, [&target](auto flag, const auto& word) {
      target = parse_boolean(flag, word);
    })->expected(0, 1);
  }

  void count(const std::string& name, const std::string& help, std::optional<int>& target) {
    value(name, "N", help, [&target](auto flag, const auto& word) { target = parse_count(flag, word); });
  }

  void size(const std::string& name, const std::string& help, std::uint64_t& target) {
    value(name, "SIZE", help, [&target](auto flag, const auto& word) { target = parse_size(flag, word); });
  }

  void toggle(const std::string& name, const std::string& help, std::function<void()> effect) {
    app_->add_flag_callback(name, std::move(effect), help)->trigger_on_parse()->group(group_);
  }

 private:
  CLI::App* app_;
  std::string group_ = "Options";
};

std::string target_help() {
  std::string help = "The runtimes that must load the output:";
  for (const TargetTraits& target : all_targets()) help += formatted("\n  {:<8} {}", target.name, target.summary);
  return help;
}

void declare_output_flags(Flags& flags, QuantizeCommand& command) {
  QuantizeOptions& options = command.options;
  flags.path("-o,--output", "DIR", "The output folder (default: beside the input)", options.output);
  flags.list(
      "--modes", "MODE...",
      formatted("Any of {}\n(default: the config's or recipe's, else the first seven)", joined(mode_names(), " ")),
      [&](const Words& words) {
        options.modes.clear();
        for (const std::string& word : words) options.modes.push_back(parse_mode("--modes", word));
      });
  flags.value("--target", "NAME", target_help(), [&](auto flag, const auto& word) {
    options.target = all_targets()[parse_choice(flag, word, target_names())].target;
  });
  flags.path("--config", "FILE", "A quantize_config.json to obey; flags win over it", options.config);
  flags.toggle("--compat", "Write the tensors that the Transformers.js 3.8.1 script writes",
               [&] { options.compat = true; });
  flags.toggle("--no-optimize", "Leave the graph as it is: fold and fuse nothing", [&] { options.optimize = false; });
  flags.toggle("--dry-run", "Report the sizes, but write nothing", [&] { options.dry_run = true; });
  flags.toggle("--json", "Print the report as JSON", [&] { command.json = true; });
}

void declare_number_flags(Flags& flags, QuantizeOptions& options) {
  flags.group("8-bit modes");
  flags.boolean("--per_channel", "A scale for each output channel (default: true; false under --compat)",
                options.per_channel);
  flags.boolean("--reduce_range", "Use 7 bits of the 8 (default: false)", options.reduce_range);
  flags.value("--weight_type", "TYPE", "QInt8 or QUInt8, for q8 (default: QInt8; by operators under --compat)",
              [&](auto flag, const auto& word) {
                options.weight_type = static_cast<WeightType>(parse_choice(flag, word, kWeightTypeNames));
              });

  flags.group("4-bit and 2-bit modes");
  flags.value("--method", "NAME", "search for scales, or rtn for plain rounding (default: search)",
              [&](auto flag, const auto& word) {
                options.method = static_cast<Method>(parse_choice(flag, word, kMethodNames));
              });
  flags.count("--block_size", formatted("Weights for each scale: {} (default: 32; 64 for bnb4)", kBlockSizes),
              options.block_size);
  flags.boolean("--is_symmetric", "Store no zero points (default: false; true with rtn)", options.is_symmetric);
  flags.toggle("--no_is_symmetric", "The same as --is_symmetric false", [&] { options.is_symmetric = false; });
  flags.count("--accuracy_level", "MatMulNBits' arithmetic, 0 to 4 (default: 4 for q4 and q2; unset under --compat)",
              options.accuracy_level);
  flags.count("--quant_type", "For bnb4: 0 is FP4, 1 is NF4 (default: 1)", options.quant_type);
}

void declare_calibration_flags(Flags& flags, QuantizeOptions& options) {
  flags.group("Calibration");
  flags.path("--calibration", "FILE", "Statistics from `onnxq calibrate`, which bring every mode closer",
             options.calibration);
  flags
      .value("--static", "[RANGES]", "Give convolutions fixed ranges in 8 bits: mse (default), percentile or minmax",
             [&](auto flag, const auto& word) {
               options.static_ranges =
                   word.empty() ? Ranges::kMse : static_cast<Ranges>(parse_choice(flag, word, kRangesNames));
             })
      ->expected(0, 1);
}

void declare_plan_flags(Flags& flags, QuantizeOptions& options) {
  flags.group("Single weights and recipes");
  flags.value("--keep", "PATTERN", "Leave the weights or nodes that match in float; * is any text",
              [&](auto /*flag*/, const auto& word) { options.overrides.push_back({word, "float"}); });
  flags.value("--set", "PATTERN=SCHEME", "Give them a scheme; of --keep and --set, the last match wins",
              [&](auto flag, const auto& word) { options.overrides.push_back(parse_override(flag, word)); });
  flags.list("--op_block_list", "OP...", "Leave these operators in float", [&](const Words& words) {
    for (const std::string& word : words) {
      if (word.find(',') != std::string::npos) {
        fail_usage(formatted("--op_block_list takes operators, not {}", quote(word)),
                   "separate them with spaces, not commas");
      }
    }
    options.op_block_list = words;
  });
  flags.path("--recipe", "FILE", "Replay a saved plan", options.recipe);
  flags.path("--save-recipe", "FILE", "Save this run's plan", options.save_recipe);
}

template <typename Options>
void declare_resource_flags(Flags& flags, Options& options) {
  flags.group("Resources");
  flags.value("--threads", "N", "Worker threads (default: one for each core)",
              [&](auto flag, const auto& word) { options.threads = static_cast<unsigned>(parse_count(flag, word)); });
  flags.size("--memory", formatted("For weights in flight (default: {}MiB)", options.memory >> 20U), options.memory);
  flags.size("--max-file-size",
             formatted("Split larger output into data files (default: {}MB)", options.max_file_size / 1'000'000),
             options.max_file_size);
}

// Spells a long flag as it was declared. As in the Transformers.js script, '-' and '_' are alike and an unambiguous
// prefix will do.
std::string declared_spelling(const std::string& typed, const Words& declared, std::string_view verb) {
  const auto hyphenated = [](std::string name) {
    std::ranges::replace(name, '_', '-');
    return name;
  };
  Words matches;
  for (const std::string& name : declared) {
    if (hyphenated(name) == hyphenated(typed)) return name;
    if (hyphenated(name).starts_with(hyphenated(typed))) matches.push_back(name);
  }
  if (matches.size() == 1 || matches == Words{"--output", "--output_folder"}) return matches.front();
  // A prefix that has worked keeps its meaning when a flag is added.
  if (matches == Words{"--no-optimize", "--no_is_symmetric"}) return matches.back();
  if (!matches.empty()) fail_usage(formatted("the option {} could be any of {}", quote(typed), joined(matches)));
  const std::string hint = did_you_mean(typed, std::vector<std::string_view>(declared.begin(), declared.end()));
  fail_usage(formatted("unknown option {}", quote(typed)),
             hint.empty() ? formatted("see `onnxq {} --help`", verb) : hint);
}

// Returns false if help was asked for.
bool parse(CLI::App& app, std::string_view verb, std::span<const std::string> arguments) {
  Words declared;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) declared.push_back("--" + name);
  }
  Words words(arguments.begin(), arguments.end());
  for (std::string& word : words) {
    if (word == "--") break;
    if (!word.starts_with("--")) continue;
    const std::string typed = word.substr(0, word.find('='));
    word.replace(0, typed.size(), declared_spelling(typed, declared, verb));
  }
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  app.get_formatter()->column_width(28);
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    return false;
  } catch (const CLI::ParseError& error) {
    fail_usage(printable(error.what()), formatted("see `onnxq {} --help`", verb));
  }
  return true;
}

Command parse_quantize(std::span<const std::string> arguments) {
  CLI::App app("Writes smaller variants of ONNX models. Inputs are never modified.", "onnxq quantize");
  QuantizeCommand command;
  std::string input;
  app.add_option("INPUT", input, "A model, a folder of models, or a repository with an onnx/ folder")->option_text(" ");
  Flags flags(app);
  declare_output_flags(flags, command);
  declare_number_flags(flags, command.options);
  declare_calibration_flags(flags, command.options);
  declare_plan_flags(flags, command.options);
  declare_resource_flags(flags, command.options);
  flags.group("The Transformers.js script's spellings");
  flags.path("--input_folder", "DIR", "The same as INPUT", command.options.input);
  flags.path("--output_folder", "DIR", "The same as --output", command.options.output);
  if (!parse(app, "quantize", arguments)) return PrintCommand{app.help()};

  if (!input.empty() && !command.options.input.empty()) {
    fail_usage(formatted("two inputs were given: {} and --input_folder", quote(input)));
  }
  if (!input.empty()) command.options.input = input;
  if (command.options.input.empty()) {
    fail_usage("no input was given", "name a model, a folder or a repository first: onnxq quantize INPUT [options]");
  }
  if (command.options.compat && command.options.method == Method::kSearch && app.count("--method") > 0) {
    fail_usage("--method search cannot be combined with --compat, which rounds as the Transformers.js script does");
  }
  return command;
}

Command parse_optimize(std::span<const std::string> arguments) {
  CLI::App app("Writes float models with constants folded and operators fused.", "onnxq optimize");
  OptimizeCommand command;
  OptimizeOptions& options = command.options;
  std::string input;
  app.add_option("INPUT", input, "A model, a folder of models, or a repository with an onnx/ folder")
      ->option_text(" ")
      ->required();
  Flags flags(app);
  flags.path("-o,--output", "PATH",
             "A folder or an .onnx file; INPUT itself replaces it (default: a folder optimized/)", options.output);
  flags.value("--target", "NAME", target_help(), [&](auto flag, const auto& word) {
    options.target = all_targets()[parse_choice(flag, word, target_names())].target;
  });
  flags.toggle("--dry-run", "Report the sizes, but write nothing", [&] { options.dry_run = true; });
  flags.toggle("--json", "Print the report as JSON", [&] { command.json = true; });
  declare_resource_flags(flags, options);
  if (!parse(app, "optimize", arguments)) return PrintCommand{app.help()};
  options.input = input;
  return command;
}

Command parse_inspect(std::span<const std::string> arguments) {
  CLI::App app("Shows a model's inputs, outputs and operators, and where its bytes are.", "onnxq inspect");
  InspectCommand command;
  std::string model;
  app.add_option("MODEL", model, "An .onnx file")->option_text(" ")->required();
  Flags(app).toggle("--json", "Print the report as JSON", [&] { command.json = true; });
  if (!parse(app, "inspect", arguments)) return PrintCommand{app.help()};
  command.model = model;
  return command;
}

}  // namespace

Command parse_arguments(std::span<const std::string> arguments) {
  if (arguments.empty()) fail_usage("no command was given", "try `onnxq quantize MODEL.onnx`, or `onnxq --help`");
  const std::string& verb = arguments.front();
  if (verb == "--help" || verb == "-h" || verb == "help") return PrintCommand{std::string(kOverview)};
  if (verb == "--version")
    return PrintCommand{formatted("onnxq {}\nsimd: {}\n", version(), joined(simd_targets(), " "))};
  if (verb == "quantize") return parse_quantize(arguments.subspan(1));
  if (verb == "optimize") return parse_optimize(arguments.subspan(1));
  if (verb == "inspect") return parse_inspect(arguments.subspan(1));
  if (std::ranges::count(kVerbs, verb) > 0) return PythonCommand{{arguments.begin(), arguments.end()}};
  if (verb.starts_with("--")) return parse_quantize(arguments);  // The Transformers.js script had no verb.

  std::string hint = did_you_mean(verb, kVerbs);
  if (std::error_code ignored; hint.empty() && std::filesystem::exists(verb, ignored)) {
    hint = "a command comes before the path, as in `onnxq quantize PATH`";
  }
  fail_usage(formatted("unknown command {}", quote(verb)),
             hint.empty() ? formatted("the commands are {}", joined(kVerbs)) : hint);
}

}  // namespace onnxq
