// The only file that sees CLI11. The flags are those of options/table.h.
#include "arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "base/choices.h"
#include "base/error.h"
#include "kernels/simd.h"
#include "options/given.h"
#include "options/table.h"
#include "options/words.h"

namespace onnxq {
namespace {

using Words = std::vector<std::string>;

constexpr auto kVerbs =
    std::to_array<std::string_view>({"quantize", "optimize", "inspect", "verify", "convert", "calibrate", "tune"});

constexpr std::string_view kScript = "The Transformers.js script's spellings";
constexpr const char* kConverting = "Converting";
constexpr const char* kCalibrating = "Calibrating in the same run (Python or npm package)";
constexpr std::string_view kInputHelp = "A model, a folder of models, or a repository with an onnx/ folder";

constexpr std::string_view kOverview = R"(onnxq quantizes ONNX models for ONNX Runtime and Transformers.js.

Usage:
  onnxq convert MODEL -o DIR [--modes q8 q4 ...]      make a Transformers.js repository from a checkpoint
  onnxq quantize INPUT [-o DIR] [--modes q8 q4 ...]   write smaller variants of a model, a folder or a repository
  onnxq optimize INPUT [-o OUTPUT]                    write the float model with a simpler, fused graph
  onnxq inspect MODEL                                 show a model's inputs, outputs, operators and bytes
  onnxq verify FLOAT [QUANTIZED ...]                  measure variants against the float model (Python package)
  onnxq calibrate INPUT [--data PATH] -o STATS        record statistics for `quantize --calibration` (Python package)
  onnxq tune INPUT --max-size 80MB -o DIR             find the best model within a size or an error (Python package)
  onnxq --version

`onnxq VERB --help` lists a verb's options.
)";

// Collects the options in the order of the command line, so that the last repeat wins.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(&app) {}

  const std::vector<GivenOption>& given() const { return given_; }

  // Declares the options that the verb's struct has.
  template <typename Options>
  void declare_all(Member<Options> Option::* member) {
    for (const Option& option : all_options()) {
      if (!(option.*member)) continue;
      if (option.kind == Option::Kind::kSwitch) {
        declare_switch(option, !std::get<bool>((option.*member).get(Options())));
      } else {
        declare_value(option);
      }
    }
  }

  void declare_switch(const Option& option, bool value) {
    const auto callback = [this, name = std::string(option.name), value] { given_.push_back({name, value}); };
    app_->add_flag_callback(std::string(option.flag), callback, option.help)
        ->trigger_on_parse()
        ->group(std::string(option.group));
  }

  void declare_value(const Option& option) {
    const bool is_list = option.kind == Option::Kind::kList;
    const auto callback = [this, name = std::string(option.name), is_list](const Words& words) {
      given_.push_back({name, is_list ? OptionValue(words) : OptionValue(words.back())});
      return true;
    };
    app_->add_option(std::string(option.flag), CLI::callback_t(callback), option.help)
        ->option_text(std::string(option.placeholder))
        ->expected(option.implied.empty() ? 1 : 0, is_list ? -1 : 1)
        ->allow_extra_args(is_list)
        ->trigger_on_parse()
        ->group(std::string(option.group));
  }

 private:
  CLI::App* app_;
  std::vector<GivenOption> given_;
};

// --calibrate and its companions. They are not in the table, since the library cannot run a model.
class CalibrateFlags {
 public:
  explicit CalibrateFlags(CLI::App& app)
      : calibrate_(app.add_flag("--calibrate")
                       ->description("Run the float model on samples first, which brings every mode closer")
                       ->disable_flag_override()
                       ->group(kCalibrating)),
        data_(
            declare(app, "--data", "PATH", "Text, tables, images, audio or .npz inputs (a text generator needs none)")),
        samples_(declare(app, "--samples", "N", "Use at most N inputs (default: 128)")),
        column_(declare(app, "--column", "[ROLE=]NAME", "The column of --data that is the input; twice for a pair")
                    ->take_all()) {}

  // After parsing. Empty without --calibrate.
  std::optional<SampleChoice> choice(const QuantizeOptions& options) const {
    if (calibrate_->count() == 0) {
      for (const CLI::Option* flag : {data_, samples_, column_}) {
        if (flag->count() > 0)
          fail_usage(formatted("{} is only for --calibrate", flag->get_name()), "add --calibrate, or leave it out");
      }
      return std::nullopt;
    }
    check_can_calibrate(options);
    SampleChoice choice;
    if (data_->count() > 0) choice.data = parse_path("--data", data_->results().back());
    if (samples_->count() > 0) choice.count = parse_count("--samples", samples_->results().back());
    choice.columns = column_->results();
    if (!choice.columns.empty() && choice.data.empty())
      fail_usage("--column is only for --data", "add that, or leave it out");
    if (choice.count == 0) fail_usage("--samples is 0", "give 1 or more");
    return choice;
  }

 private:
  static CLI::Option* declare(CLI::App& app, const char* flag, const char* placeholder, const char* help) {
    return app.add_option(flag)->description(help)->option_text(placeholder)->take_last()->group(kCalibrating);
  }

  const CLI::Option* calibrate_;
  const CLI::Option* data_;
  const CLI::Option* samples_;
  const CLI::Option* column_;
};

void declare_json(CLI::App& app, bool& json) {
  app.add_flag_callback("--json", [&json] { json = true; }, "Print the report as JSON");
}

void declare_script_spellings(Flags& flags) {
  flags.declare_value({.name = "output",
                       .flag = "--output_folder",
                       .kind = Option::Kind::kPath,
                       .placeholder = "DIR",
                       .group = kScript,
                       .help = "The same as --output"});
  flags.declare_switch({.name = "is_symmetric",
                        .flag = "--no_is_symmetric",
                        .group = kScript,
                        .help = "The same as --is_symmetric false"},
                       false);
}

// Spells a long flag as it was declared. As in the Transformers.js script, '-' and '_' are alike and an unambiguous
// prefix will do. The flags of each list in `late` give way to all others, and so never make a prefix ambiguous.
std::string declared_spelling(const std::string& typed, const Words& declared, std::span<const Words> late,
                              std::string_view verb) {
  const auto hyphenated = [](std::string name) {
    std::ranges::replace(name, '_', '-');
    return name;
  };
  Words matches;
  for (const std::string& name : declared) {
    if (hyphenated(name) == hyphenated(typed)) return name;
    if (hyphenated(name).starts_with(hyphenated(typed))) matches.push_back(name);
  }
  for (const Words& flags : late) {
    const auto is_late = [&](const std::string& name) { return std::ranges::count(flags, name) > 0; };
    if (!std::ranges::all_of(matches, is_late)) std::erase_if(matches, is_late);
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
  std::array<Words, 2> late = {Words{"--no-refine", "--q8-blocks"}};
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) declared.push_back("--" + name);
    if (option->get_group() == kCalibrating) late[0].push_back(declared.back());
    if (option->get_group() == kConverting) late[1].push_back(declared.back());
  }
  Words words(arguments.begin(), arguments.end());
  for (std::string& word : words) {
    if (word == "--") break;
    if (!word.starts_with("--")) continue;
    const std::string typed = word.substr(0, word.find('='));
    word.replace(0, typed.size(), declared_spelling(typed, declared, late, verb));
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
  QuantizeCommand command = {.arguments = {"quantize"}};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  std::string input;
  app.add_option("INPUT", input, std::string(kInputHelp))->option_text(" ");
  Flags flags(app);
  flags.declare_all(&Option::quantize);
  declare_json(app, command.json);
  const CalibrateFlags calibrate(app);

  std::string input_folder;
  const CLI::Option* input_flag = app.add_option("--input_folder", input_folder, "The same as INPUT")
                                      ->option_text("DIR")
                                      ->take_last()
                                      ->group(std::string(kScript));
  declare_script_spellings(flags);

  if (!parse(app, "quantize", arguments)) return PrintCommand{app.help()};

  command.options = quantize_options(flags.given());
  command.calibrate = calibrate.choice(command.options);
  if (input_flag->count() > 0) command.options.input = parse_path("--input_folder", input_folder);
  if (!input.empty() && !command.options.input.empty()) {
    fail_usage(formatted("two inputs were given: {} and --input_folder", quote(input)));
  }
  if (!input.empty()) command.options.input = input;
  if (command.options.input.empty()) {
    fail_usage("no input was given", "name a model, a folder or a repository first: onnxq quantize INPUT [options]");
  }
  return command;
}

Command parse_convert(std::span<const std::string> arguments) {
  CLI::App app("Turns a checkpoint into a quantized repository that Transformers.js loads.", "onnxq convert");
  ConvertCommand command = {.arguments = {arguments.begin(), arguments.end()}};
  ConvertOptions& options = command.options;
  std::string model;
  app.add_option("MODEL", model, "A folder or, with the Python or npm package, a name or URL on the Hugging Face Hub")
      ->option_text(" ")
      ->required();
  const auto declare_flag = [&](const char* flag, bool& target, bool value, const char* help) {
    app.add_flag_callback(flag, [&target, value] { target = value; }, help)->group(kConverting);
  };
  app.add_option("--task", options.task, "Such as feature-extraction (default: from config.json)")
      ->option_text("TASK")
      ->take_last()
      ->group(kConverting);
  declare_flag("--no-float", options.writes_float, false, "Write only the variants");
  declare_flag("--float-only", options.writes_variants, false, "Write only the float models");
  const CLI::Option* revision = app.add_option("--revision", "A branch, tag or commit on the Hub")
                                    ->option_text("REV")
                                    ->take_last()
                                    ->group(kConverting);
  declare_flag("--export", command.asks_for_export, true,
               "Export the checkpoint with PyTorch, even if onnxq could build it");
  declare_flag("--trust-remote-code", command.asks_for_export, true, "Run Python code that comes with the model");
  Flags flags(app);
  flags.declare_all(&Option::quantize);
  declare_json(app, command.json);
  const CalibrateFlags calibrate(app);
  declare_script_spellings(flags);

  if (!parse(app, "convert", arguments.subspan(1))) return PrintCommand{app.help()};
  static_cast<QuantizeOptions&>(options) = quantize_options(flags.given());
  if (options.output.empty()) fail_usage("no output was given", "name the folder to write: onnxq convert MODEL -o DIR");
  options.input = model;
  command.calibrate = calibrate.choice(options);
  if (command.calibrate && !options.writes_variants)
    fail_usage("--calibrate is for the variants, and --float-only writes none", "give one of them");
  if (revision->count() > 0) command.revision = revision->results().back();
  std::error_code ignored;
  command.needs_python = command.asks_for_export || command.revision || !std::filesystem::is_directory(model, ignored);
  return command;
}

Command parse_optimize(std::span<const std::string> arguments) {
  CLI::App app("Writes float models with constants folded and operators fused.", "onnxq optimize");
  OptimizeCommand command;
  std::string input;
  app.add_option("INPUT", input, std::string(kInputHelp))->option_text(" ")->required();
  Flags flags(app);
  flags.declare_all(&Option::optimize);
  declare_json(app, command.json);
  if (!parse(app, "optimize", arguments)) return PrintCommand{app.help()};
  command.options = optimize_options(flags.given());
  command.options.input = input;
  return command;
}

Command parse_inspect(std::span<const std::string> arguments) {
  CLI::App app("Shows a model's inputs, outputs and operators, and where its bytes are.", "onnxq inspect");
  InspectCommand command;
  std::string model;
  app.add_option("MODEL", model, "An .onnx file")->option_text(" ")->required();
  declare_json(app, command.json);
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
  if (verb == "convert") return parse_convert(arguments);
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
