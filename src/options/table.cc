#include "options/table.h"

#include <limits>

#include "base/choices.h"
#include "base/error.h"
#include "options/target.h"
#include "options/words.h"

namespace onnxq {
namespace {

using Kind = Option::Kind;
using Words = std::vector<std::string>;

constexpr std::string_view kEightBit = "8-bit modes";
constexpr std::string_view kBlocks = "4-bit and 2-bit modes";
constexpr std::string_view kCalibration = "Calibration";
constexpr std::string_view kPlans = "Single weights and recipes";
constexpr std::string_view kResources = "Resources";

bool is_eight_bit(Mode mode) { return Settings{.mode = mode}.is_eight_bit(); }
bool is_bnb4(Mode mode) { return mode == Mode::kBnb4; }
bool has_blocks(Mode mode) { return !is_eight_bit(mode) && mode != Mode::kFp16; }
bool has_integer_blocks(Mode mode) { return has_blocks(mode) && !is_bnb4(mode); }

bool is_block_size(std::int64_t size) { return size >= 16 && size <= 256 && (size & (size - 1)) == 0; }

void set_modes(QuantizeOptions& options, const OptionValue& words) {
  if (std::get<Words>(words).empty())
    fail_usage("modes is empty", "name at least one, or leave it out for the default");
  options.modes.clear();
  for (const std::string& word : std::get<Words>(words)) options.modes.push_back(parse_mode("--modes", word));
}

void add_kept(QuantizeOptions& options, const OptionValue& patterns) {
  for (const std::string& pattern : std::get<Words>(patterns)) options.overrides.push_back({pattern, "float"});
}

void add_overrides(QuantizeOptions& options, const OptionValue& words) {
  for (const std::string& word : std::get<Words>(words)) options.overrides.push_back(parse_override("--set", word));
}

std::string target_help() {
  std::string help = "The runtimes that must load the output:";
  for (const TargetTraits& target : all_targets()) help += formatted("\n  {:<8} {}", target.name, target.summary);
  return help;
}

// clang-format off
std::vector<Option> make_table() {
  const QuantizeOptions defaults;
  return {
      {.name = "output", .flag = "-o,--output", .kind = Kind::kPath, .placeholder = "DIR",
       .help = "The output folder (default: beside the input), or NAME.onnx for one model in one mode",
       .quantize = &QuantizeOptions::output},
      {.name = "output", .flag = "-o,--output", .kind = Kind::kPath, .placeholder = "PATH",
       .help = "A folder or an .onnx file; INPUT itself replaces it (default: a folder optimized/)",
       .optimize = &OptimizeOptions::output},
      {.name = "modes", .flag = "--modes", .kind = Kind::kList, .placeholder = "MODE...",
       .help = formatted("Any of {}\n(default: the config's or recipe's, else the first seven)",
                         joined(mode_names(), " ")),
       .quantize = Member<QuantizeOptions>(set_modes)},
      {.name = "compat", .flag = "--compat",
       .help = "Write the tensors that the Transformers.js 3.8.1 script writes",
       .quantize = &QuantizeOptions::compat, .setting = &Settings::compat, .recipe_needs_it = true},
      {.name = "target", .flag = "--target", .kind = Kind::kChoice, .placeholder = "NAME",
       .help = target_help(), .choices = target_names(),
       .quantize = &QuantizeOptions::target, .optimize = &OptimizeOptions::target,
       .setting = &Settings::target, .recipe_needs_it = true},
      {.name = "config", .flag = "--config", .kind = Kind::kPath, .placeholder = "FILE",
       .help = "A quantize_config.json to obey; flags win over it",
       .quantize = &QuantizeOptions::config},
      {.name = "optimize", .flag = "--no-optimize",
       .help = "Leave the graph as it is: fold and fuse nothing",
       .quantize = &QuantizeOptions::optimize, .setting = &Settings::optimize},
      {.name = "dry_run", .flag = "--dry-run",
       .help = "Report the sizes, but write nothing",
       .quantize = &QuantizeOptions::dry_run, .optimize = &OptimizeOptions::dry_run},

      {.name = "per_channel", .flag = "--per_channel", .kind = Kind::kBoolean, .placeholder = "[BOOL]",
       .group = kEightBit, .help = "A scale for each output channel (default: true; false under --compat)",
       .implied = "true",
       .quantize = &QuantizeOptions::per_channel, .setting = &Settings::per_channel,
       .config = &ModeOptions::per_channel, .acts_on = is_eight_bit},
      {.name = "reduce_range", .flag = "--reduce_range", .kind = Kind::kBoolean, .placeholder = "[BOOL]",
       .group = kEightBit, .help = "Use 7 bits of the 8 (default: false)",
       .implied = "true",
       .quantize = &QuantizeOptions::reduce_range, .setting = &Settings::reduce_range,
       .config = &ModeOptions::reduce_range, .acts_on = is_eight_bit},
      {.name = "weight_type", .flag = "--weight_type", .kind = Kind::kChoice, .placeholder = "TYPE",
       .group = kEightBit, .help = "QInt8 or QUInt8, for q8 (default: QInt8; by operators under --compat)",
       .choices = {"QInt8", "QUInt8"},
       .quantize = &QuantizeOptions::weight_type, .setting = &Settings::weight_type,
       .config = &ModeOptions::weight_type, .acts_on = is_eight_bit},
      {.name = "q8_blocks", .flag = "--q8-blocks",
       .group = kEightBit, .help = "Multiply in blocks: closer, and runs on WebGPU; needs a newer --target",
       .quantize = &QuantizeOptions::q8_blocks, .setting = &Settings::q8_blocks},

      {.name = "method", .flag = "--method", .kind = Kind::kChoice, .placeholder = "NAME",
       .group = kBlocks, .help = "search for scales, or rtn for plain rounding (default: search)",
       .choices = {"search", "rtn"},
       .quantize = &QuantizeOptions::method, .setting = &Settings::method, .recipe_needs_it = true},
      {.name = "block_size", .flag = "--block_size", .kind = Kind::kCount, .placeholder = "N",
       .group = kBlocks, .help = "Weights for each scale: 16, 32, 64, 128 or 256 (default: 32; 64 for bnb4)",
       // To the script, 0 meant the default.
       .range = {.most = std::numeric_limits<int>::max(), .allows = is_block_size, .wanted = "16, 32, 64, 128 or 256",
                 .zero_is_open = true},
       .quantize = &QuantizeOptions::block_size, .setting = &Settings::block_size,
       .config = &ModeOptions::block_size, .acts_on = has_blocks},
      {.name = "is_symmetric", .flag = "--is_symmetric", .kind = Kind::kBoolean, .placeholder = "[BOOL]",
       .group = kBlocks, .help = "Store no zero points (default: false; true with rtn or --target webgpu)",
       .implied = "true",
       .quantize = &QuantizeOptions::is_symmetric, .setting = &Settings::is_symmetric,
       .config = &ModeOptions::is_symmetric, .acts_on = has_integer_blocks},
      {.name = "accuracy_level", .flag = "--accuracy_level", .kind = Kind::kCount, .placeholder = "N",
       .group = kBlocks, .help = "MatMulNBits' arithmetic, 0 to 4 (default: 4 for q4 and q2; unset under --compat)",
       .range = {.most = 4, .wanted = "from 0 to 4", .may_be_none = true},
       .quantize = &QuantizeOptions::accuracy_level, .setting = &Settings::accuracy_level,
       .config = &ModeOptions::accuracy_level, .acts_on = has_integer_blocks},
      {.name = "refine", .flag = "--no-refine",
       .group = kBlocks, .help = "Give no channel of q4 or q4f16 more than 4 bits",
       .quantize = &QuantizeOptions::refine, .setting = &Settings::refine},
      {.name = "quant_type", .flag = "--quant_type", .kind = Kind::kCount, .placeholder = "N",
       .group = kBlocks, .help = "For bnb4: 0 is FP4, 1 is NF4 (default: 1)",
       .range = {.most = 1, .wanted = "0 (FP4) or 1 (NF4)"},
       .quantize = &QuantizeOptions::quant_type, .setting = &Settings::quant_type,
       .config = &ModeOptions::quant_type, .acts_on = is_bnb4},

      {.name = "calibration", .flag = "--calibration", .kind = Kind::kPath, .placeholder = "FILE",
       .group = kCalibration, .help = "Statistics from `onnxq calibrate`, which bring every mode closer",
       .quantize = &QuantizeOptions::calibration},
      {.name = "static", .flag = "--static", .kind = Kind::kChoice, .placeholder = "[RANGES]",
       .group = kCalibration, .help = "Give convolutions fixed ranges in 8 bits: mse (default), percentile or minmax",
       .choices = {kRangesNames.begin(), kRangesNames.end()}, .implied = "mse",
       .quantize = &QuantizeOptions::static_ranges},

      {.name = "keep", .flag = "--keep", .kind = Kind::kRepeated, .placeholder = "PATTERN",
       .group = kPlans, .help = "Leave the weights or nodes that match in float; * is any text",
       .quantize = Member<QuantizeOptions>(add_kept)},
      {.name = "set", .flag = "--set", .kind = Kind::kRepeated, .placeholder = "PATTERN=SCHEME",
       .group = kPlans, .help = "Give them a scheme; of --keep and --set, the last match wins",
       .quantize = Member<QuantizeOptions>(add_overrides)},
      {.name = "op_block_list", .flag = "--op_block_list", .kind = Kind::kList, .placeholder = "OP...",
       .group = kPlans, .help = "Leave these operators in float",
       .quantize = &QuantizeOptions::op_block_list, .setting = &Settings::op_block_list,
       .config = &ModeOptions::op_block_list},
      {.name = "recipe", .flag = "--recipe", .kind = Kind::kPath, .placeholder = "FILE",
       .group = kPlans, .help = "Replay a saved plan",
       .quantize = &QuantizeOptions::recipe},
      {.name = "save_recipe", .flag = "--save-recipe", .kind = Kind::kPath, .placeholder = "FILE",
       .group = kPlans, .help = "Save this run's plan",
       .quantize = &QuantizeOptions::save_recipe},

      {.name = "threads", .flag = "--threads", .kind = Kind::kCount, .placeholder = "N",
       .group = kResources, .help = "Worker threads (default: one for each core)",
       .quantize = &QuantizeOptions::threads, .optimize = &OptimizeOptions::threads},
      {.name = "memory", .flag = "--memory", .kind = Kind::kSize, .placeholder = "SIZE",
       .group = kResources, .help = formatted("For weights in flight (default: {}MiB)", defaults.memory >> 20U),
       .quantize = &QuantizeOptions::memory, .optimize = &OptimizeOptions::memory},
      {.name = "max_file_size", .flag = "--max-file-size", .kind = Kind::kSize, .placeholder = "SIZE",
       .group = kResources,
       .help = formatted("Split larger output into data files (default: {}MB)", defaults.max_file_size / 1'000'000),
       .quantize = &QuantizeOptions::max_file_size, .optimize = &OptimizeOptions::max_file_size},
  };
}
// clang-format on

}  // namespace

std::span<const Option> all_options() {
  static const std::vector<Option> table = make_table();
  return table;
}

}  // namespace onnxq
