// onnxq quantizes ONNX models. This header and those that it includes are the whole C++ API.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnxq/error.h"
#include "onnxq/sink.h"
#include "onnxq/source.h"

namespace onnxq {

struct LoadedModel;

// An ONNX model whose graph has been read and checked. Its weights stay in their sources, which it keeps alive. It
// never changes, so copies are cheap and threads may share one.
class Model {
 public:
  // From a file, and the data files beside it.
  explicit Model(const std::filesystem::path& file);
  // `name` is the file name that outputs are named after. `data_files` has the model's external data, each under the
  // location that the model gives for it.
  explicit Model(SourcePtr source, const std::string& name = "model.onnx",
                 const std::map<std::string, SourcePtr>& data_files = {});

  const std::string& name() const { return name_; }

 private:
  friend const LoadedModel& contents_of(const Model& model);

  std::string name_;
  std::shared_ptr<const LoadedModel> contents_;
};

// A variant of a model, named as Transformers.js names its dtypes.
enum class Mode : std::uint8_t { kFp16, kQ8, kInt8, kUint8, kQ4, kQ4f16, kBnb4, kQ2, kQ2f16 };
// The runtimes that the output must load in.
enum class Target : std::uint8_t { kDefault, kTjs2, kWasm, kTjs4, kOrt, kWebGpu, kOnnx };
// How 4-bit and 2-bit scales are found: by search, or by plain round-to-nearest.
enum class Method : std::uint8_t { kSearch, kRtn };
enum class WeightType : std::uint8_t { kQInt8, kQUInt8 };
// How the fixed range of an activation is chosen from its observed values.
enum class Ranges : std::uint8_t { kMse, kPercentile, kMinMax };

// Gives the weights whose name, or whose reader's name, matches the glob `pattern` a scheme such as "float" or "int8".
struct Override {
  std::string pattern;
  std::string scheme;
};

struct Progress {
  std::string_view model;
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;  // Zero until the model's work is laid out.
};

// An option that is set wins over `config`, which wins over the default.
struct QuantizeOptions {
  std::filesystem::path input;   // A model, a folder of models, or a repository with an onnx/ folder.
  std::filesystem::path output;  // A folder; empty means beside the input.
  std::vector<Mode> modes;       // Empty means those of the config or recipe, else the target's default set.
  std::filesystem::path config;  // A quantize_config.json to obey.
  bool compat = false;           // Write the tensors that the Transformers.js 3.8.1 script writes.
  Target target = Target::kDefault;
  Method method = Method::kSearch;
  std::filesystem::path calibration;    // A file that `onnxq calibrate` made from these very models.
  std::optional<Ranges> static_ranges;  // Gives convolutions fixed ranges in the 8-bit modes. Needs `calibration`.

  std::optional<bool> per_channel;
  std::optional<bool> reduce_range;
  std::optional<WeightType> weight_type;  // For q8; int8 and uint8 fix their own.
  std::optional<int> block_size;
  std::optional<bool> is_symmetric;
  std::optional<int> accuracy_level;
  std::optional<int> quant_type;  // For bnb4: 0 is FP4, 1 is NF4.
  std::vector<std::string> op_block_list;

  std::vector<Override> overrides;  // The last match wins.
  std::filesystem::path recipe;     // A saved plan to replay.
  std::filesystem::path save_recipe;

  unsigned threads = 0;                             // Zero means one for each usable core.
  std::uint64_t memory = std::uint64_t{128} << 20;  // For weights in flight, over all threads.
  std::uint64_t max_file_size = 2'147'000'000;      // Larger output is split into data files.
  bool dry_run = false;                             // Report, but write nothing.

  // Called now and then on the calling thread. Returning false cancels the run and leaves no output.
  std::function<bool(const Progress&)> progress;

  bool optimize = true;    // Simplify the graph and fuse its operators first. `compat` never does.
  bool refine = true;      // In q4 and q4f16, give the few channels that matter most a second four bits.
  bool q8_blocks = false;  // In the 8-bit modes, multiply in blocks by MatMulNBits. Not every target loads that.
};

// What the optimiser made of one kind of pattern.
struct Fusion {
  std::string pattern;
  std::uint64_t count = 0;  // Of the places that were fused or, if there is a reason, of the near matches left for it.
  std::string reason;
};

// A large weight that a variant stores as it was.
struct KeptWeight {
  std::string name;
  std::uint64_t bytes = 0;
  std::string reason;
};

struct VariantReport {
  Mode mode = Mode::kQ8;
  std::filesystem::path path;
  std::vector<std::filesystem::path> data_files;
  std::uint64_t bytes = 0;  // Data files included.
  std::vector<KeptWeight> kept;
  std::vector<std::string> warnings;
  bool has_half_cache = false;          // Whether Target::kWebGpu made the key-value cache float16.
  bool has_quantized_products = false;  // Whether any MatMul or Gemm has an operator for quantized weights.
};

struct ModelReport {
  std::filesystem::path input;
  std::uint64_t input_bytes = 0;  // Data files included.
  std::vector<VariantReport> variants;
  std::uint64_t nodes = 0;            // Of the input, with those of its subgraphs and functions.
  std::uint64_t optimized_nodes = 0;  // Of the float graph that the variants are made from; `nodes` if not optimised.
  std::vector<Fusion> fusions;
};

struct QuantizeReport {
  std::vector<ModelReport> models;
  std::filesystem::path config;  // The quantize_config.json that records the run.
  std::vector<std::string> warnings;
  bool dry_run = false;
  double seconds = 0;
};

// Writes the requested variants of each model. Inputs are never modified; on an error no output appears.
QuantizeReport quantize(const QuantizeOptions& options);
// Gives `sink` the variants of one model and no config. `input` and `output` must be empty, and `save_recipe` is the
// name of one more file for the sink. The report's paths are the names of the sink's files.
QuantizeReport quantize(const Model& model, Sink& sink, const QuantizeOptions& options = {});

// The members that QuantizeOptions has too mean the same.
struct OptimizeOptions {
  std::filesystem::path input;
  // A folder, in which models keep their names, or an .onnx file. Empty means the folder "optimized" beside an input
  // file, or in an input folder. The input is replaced only if this names it.
  std::filesystem::path output;
  Target target = Target::kDefault;
  unsigned threads = 0;
  std::uint64_t memory = QuantizeOptions().memory;
  std::uint64_t max_file_size = QuantizeOptions().max_file_size;
  bool dry_run = false;
  std::function<bool(const Progress&)> progress;
};

struct OptimizedModel {
  std::filesystem::path input;
  std::uint64_t input_bytes = 0;  // Data files included.
  std::filesystem::path path;
  std::vector<std::filesystem::path> data_files;
  std::uint64_t bytes = 0;  // Likewise.
  std::uint64_t nodes = 0;  // Of the input.
  std::uint64_t optimized_nodes = 0;
  std::vector<Fusion> fusions;
  std::vector<std::string> warnings;
};

struct OptimizeReport {
  std::vector<OptimizedModel> models;
  std::vector<std::string> warnings;
  bool dry_run = false;
  double seconds = 0;
};

// Writes each float model with its graph optimised as quantize() would, and its weights as exact as they were.
OptimizeReport optimize(const OptimizeOptions& options);
// Gives `sink` the model under its own name. `input` and `output` must be empty.
OptimizeReport optimize(const Model& model, Sink& sink, const OptimizeOptions& options = {});

struct OpsetInfo {
  std::string domain;  // "ai.onnx" for the standard one.
  std::int64_t version = 0;
};

struct AxisInfo {
  std::int64_t size = -1;  // Negative if not fixed.
  std::string symbol;      // May be empty.
};

// An input that a caller must feed, or an output.
struct PortInfo {
  std::string name;
  std::string type;                            // Such as "float32" or "sequence<int64>".
  std::optional<std::vector<AxisInfo>> shape;  // Empty if the rank is unknown.
};

struct OperatorCount {
  std::string name;  // With its domain, unless that is the standard one.
  std::uint64_t count = 0;
};

// The stored tensors of one element type, or of one kind of reader.
struct TensorGroup {
  std::string name;
  std::uint64_t tensors = 0;
  std::uint64_t elements = 0;
  std::uint64_t bytes = 0;
};

struct TensorInfo {
  std::string name;
  std::string type;
  std::vector<std::int64_t> shape;
  std::uint64_t bytes = 0;
  std::string reader;  // The operator of the first node that reads it; empty if none does.
};

// Counts cover subgraphs and local functions. Lists of counts and of bytes have the largest first.
struct InspectReport {
  std::filesystem::path path;
  std::vector<std::filesystem::path> data_files;
  std::uint64_t bytes = 0;  // Data files included.
  std::int64_t ir_version = 0;
  std::vector<OpsetInfo> opsets;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::uint64_t nodes = 0;
  std::uint64_t subgraphs = 0;
  std::uint64_t functions = 0;
  std::vector<OperatorCount> operators;
  std::vector<OperatorCount> quantized_operators;  // Those of `operators` that make or read quantized values.
  std::vector<TensorGroup> bytes_by_type;
  std::vector<TensorGroup> bytes_by_reader;
  std::vector<TensorInfo> largest_tensors;  // At most ten.
  std::uint64_t optimized_nodes = 0;        // What optimize() would leave for the default target,
  std::vector<Fusion> fusions;              // and what it would fuse.
};

// Describes a model from its graph, without a pass over its weights.
InspectReport inspect(const std::filesystem::path& model);
InspectReport inspect(const Model& model);

// The reports as the JSON text that the verbs print with `--json`.
std::string to_json(const QuantizeReport& report);
std::string to_json(const OptimizeReport& report);
std::string to_json(const InspectReport& report);

// Such as "0.1.0".
std::string_view version();

}  // namespace onnxq
